//! Under `--auto`, real servers get their own stop signal, though only an entrypoint script knows what it starts.

use crate::endpoint::health_in;
use crate::harness::{Done, Sandbox};
use crate::liveness::free_port;
use crate::servers::{idle_client, postgres};

/// The script never says `exec`, and its text does not tell which server it starts.
fn behind_a_script(sandbox: Sandbox, command: &str) -> Sandbox {
    sandbox.file("command", command).file("start.sh", "$(cat command)\ntrue\n").file("well", "")
}

/// Runs a server until it logs that it has `started`, and then has a probe fail.
fn condemn(sandbox: Sandbox, command: &str, started: &str) -> Done {
    let sandbox = behind_a_script(sandbox.with_census(), command);
    let flags = r#"--auto --live "file://$PWD/well" --probe-interval 100ms --kill-after 60s"#;
    let running = sandbox.start(&format!("unwedge {flags} bash start.sh"));
    let running = running.wait_for(started);
    std::fs::remove_file(sandbox.path("well")).unwrap();
    running.finish().exits(124)
}

fn nginx(port: u16) -> Sandbox {
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;"));
    let http = format!("http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; }} }}", paths.concat());
    let config = format!("daemon off; pid nginx.pid; error_log stderr notice; events {{}} {http}");
    Sandbox::new().file("nginx.conf", config)
}

const NGINX_STARTED: &str = "start worker process ";
const NGINX: &str = "nginx -p . -c nginx.conf -e stderr";

#[test]
fn a_verdict_sends_nginx_sigquit() {
    let port = free_port();
    condemn(nginx(port), NGINX, NGINX_STARTED).says("(SIGQUIT) received").never_says("(SIGTERM) received");
}

#[test]
fn a_verdict_sends_httpd_sigwinch() {
    let port = free_port();
    let config = format!(
        "LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so\nServerName localhost\n\
         Listen 127.0.0.1:{port}\nPidFile httpd.pid\nDefaultRuntimeDir .\nErrorLog /dev/stderr\n"
    );
    let sandbox = Sandbox::new().file("httpd.conf", config);
    condemn(sandbox, "apache2 -d . -f httpd.conf -DFOREGROUND", "resuming normal operations").says("caught SIGWINCH");
}

#[test]
fn a_verdict_sends_haproxy_sigusr1() {
    let port = free_port();
    let config = format!("frontend door\n  timeout client 1s\n  bind 127.0.0.1:{port}\n");
    let sandbox = Sandbox::new().file("haproxy.cfg", config);
    condemn(sandbox, "haproxy -W -db -f haproxy.cfg", "Loading success").says("Proxy door stopped");
}

#[test]
fn a_verdict_sends_php_fpm_sigquit() {
    let port = free_port();
    let config =
        format!("error_log = /dev/stderr\n[www]\nlisten = 127.0.0.1:{port}\npm = static\npm.max_children = 1\n");
    let sandbox = Sandbox::new().file("fpm.conf", config);
    let program = glob::glob("/usr/sbin/php-fpm*").unwrap().next().expect("tests/run installs PHP-FPM").unwrap();
    condemn(sandbox, &format!("{} -n -F -y fpm.conf", program.display()), "ready to handle connections")
        .says("Finishing ...");
}

#[test]
fn a_verdict_sends_postgresql_sigint() {
    let port = free_port();
    let sandbox = postgres();
    condemn(sandbox, &format!("postgres -D data -k . -p {port}"), "ready to accept connections").says("fast shutdown");
}

#[test]
fn the_images_stop_signal_reaches_a_server_behind_a_script_and_counts_as_a_stop() {
    let (port, endpoint) = (free_port(), free_port());
    let sandbox = behind_a_script(nginx(port), NGINX).file("start.sh", "$(cat command)\nexec sleep 600\n");
    let running = sandbox.start(&format!("unwedge --auto --listen 127.0.0.1:{endpoint} bash start.sh"));
    let running = running.wait_for(NGINX_STARTED).signal("QUIT");
    health_in(endpoint, "stopping");
    running.wait_for("(SIGQUIT) received");

    let (sandbox, port) = (postgres(), free_port());
    let sandbox = behind_a_script(sandbox, &format!("postgres -D data -k . -p {port}"));
    let running = sandbox.start("unwedge --auto bash start.sh");
    let _client = idle_client(port);
    running.signal("INT").finish().says("fast shutdown");
}

#[test]
fn a_program_that_has_started_the_server_keeps_sigterm() {
    let port = free_port();
    let manager = format!("import os, subprocess\nsubprocess.run('{NGINX}'.split())");
    let sandbox = nginx(port).file("manager.py", manager);
    condemn(sandbox, "python3 manager.py nginx", NGINX_STARTED).says("(SIGTERM) received").never_says("SIGQUIT");
}
