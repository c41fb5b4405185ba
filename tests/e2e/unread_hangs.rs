//! The stacks of Ruby and .NET are not read. A cause says so, and blames none of their own threads.

use crate::go_hangs::cause_once_ready;
use crate::harness::Sandbox;
use crate::specimens::Specimen;

#[test]
fn ruby_gets_no_native_frames_but_what_the_kernel_knows() {
    let sandbox = Sandbox::new().copy("tests/specimens/reported/preforked.rb");
    let running = sandbox.start("unwedge --stop-timeout 1s --kill-after 100ms --report r.json ruby preforked.rb");
    running.wait_for("ready").signal("TERM").finish().exits(122).says("its Ruby stacks, which are not read");
    let report = sandbox.json("r.json");
    assert_eq!(report["processes"][0]["runtime"]["kind"], "ruby");
    assert!(!report.to_string().contains("\"stack\""), "{report:#}");

    let script =
        "$stdout.sync = true; 3.times { Thread.new { sleep } }; Thread.new { File.read('jobs') }; puts 'ready'; sleep";
    let cause = cause_once_ready(&Sandbox::new().file("app.rb", script).prepare("mkfifo -m 666 jobs"), "ruby app.rb");
    assert!(cause.contains("FIFO jobs") && !cause.contains("condition variable"), "{cause}");
}

#[test]
#[ignore = "tests/run installs .NET, and says where in UNWEDGE_TEST_DOTNET"]
fn the_service_threads_of_dotnet_are_no_cause() {
    let root = std::env::var("UNWEDGE_TEST_DOTNET").unwrap_or("/var/tmp/unwedge-dotnet".to_owned()) + "/lib/dotnet";
    let mut specimen = Specimen::reported(&[".cs"]).remove(0);
    specimen.build = format!("DOTNET_ROOT='{root}'; {}", specimen.build);
    let cause = cause_once_ready(&specimen.built(Sandbox::new().env("DOTNET_ROOT", &root)), &specimen.run);
    let (what, missing) = cause.split_once(" (not seen: ").unwrap();
    assert!(what.ends_with("waits inside .NET, and the kernel cannot tell for what"), "{cause}");
    assert!(missing.starts_with("its .NET stacks, which are not read)"), "{cause}");
}
