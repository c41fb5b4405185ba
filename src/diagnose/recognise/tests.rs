use std::fs;
use std::io::Write;
use std::time::Duration;

use tempfile::TempDir;

use super::*;

/// A directory that is both the working directory and all of PATH.
struct Image(TempDir);

impl Image {
    fn with(files: &[(&str, &str)]) -> Self {
        let image = Self(TempDir::new().unwrap());
        for (name, text) in [("java", ""), ("bin/python3", "")].iter().chain(files) {
            image.write(name, text.as_bytes());
        }
        image
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn jar(self, name: &str, start: &str, entries: &[(&str, &str)]) -> Self {
        let mut bytes = Vec::new();
        let mut archive = rawzip::ZipArchiveWriter::new(&mut bytes);
        for (name, text) in entries {
            let (mut entry, config) = archive.new_file(*name).start().unwrap();
            let mut writer = config.wrap(&mut entry);
            writer.write_all(text.as_bytes()).unwrap();
            let (_, descriptor) = writer.finish().unwrap();
            entry.finish(descriptor).unwrap();
        }
        archive.finish().unwrap();
        self.write(name, &[start.as_bytes(), &bytes].concat());
        self
    }

    fn traits(&self, command: &str) -> Traits {
        let env = Environment::from_entries(&[c"PATH=.:bin", c"MAIN=app.jar"]);
        traits_of(&shlex::split(command).unwrap(), &env, self.0.path(), Instant::now() + Duration::from_secs(100))
    }
}

#[test]
fn a_program_is_found_behind_launchers_and_scripts() {
    let image = Image::with(&[
        ("server", "\x7fELF"),
        ("gosu", "\x7fELF"),
        ("entrypoint.sh", "#!/bin/sh\nset -e\nexec \"$@\"\n"),
        ("bin/start", "#!/bin/bash -e\r\n. ./settings\r\nif true; then exec gosu app \"$PROGRAM\" --a; fi\r\n"),
        ("settings", "export PROGRAM=${PROGRAM:-server}"),
        ("bin/beside", "exec \"$(dirname \"$0\")/../server\""),
    ]);
    for command in [
        "server",
        "env -i A=1 ./server",
        "entrypoint.sh server --a",
        "sh -ec 'cd /; sleep 1 && exec server'",
        "bash -c 'exec \"$@\"' bash server",
        "start",
        "beside",
    ] {
        assert!(image.traits(command).programs.contains("server"), "{command}");
    }
    for command in ["gosu app ls", "cat server", "sh -c 'echo server'", "sh -c '# server'"] {
        assert!(!image.traits(command).programs.contains("server"), "{command}");
    }
}

#[test]
fn a_jar_is_found_in_each_way_that_java_programs_are_packed() {
    let manifest = "Manifest-Version: 1.0\r\nClass-Path: a.jar deps/wid\r\n get-core-1.0.jar\r\n";
    let nested = [("BOOT-INF/lib/widget-core-1.0.jar", "")];
    let image = Image::with(&[
        ("libs/widget-core-1.0-SNAPSHOT.jar", ""),
        ("arguments", "-cp\nclasses:libs/widget-core-1.0.jar\n"),
        ("fast/lib/main/widget-core-1.0.jar", ""),
        ("unpacked/BOOT-INF/lib/widget-core-1.0.jar", ""),
        ("bin/run", "HOME=$(cd .. && pwd)\nexec \"$JAVA\" $OPTIONS -jar \"$HOME/$MAIN\""),
    ])
    .jar("app.jar", "", &nested)
    .jar("runs.jar", "#!/bin/bash\nexit\n", &nested)
    .jar("shaded.jar", "", &[("META-INF/maven/com.example/widget-core/pom.properties", "")])
    .jar("thin.jar", "", &[("META-INF/MANIFEST.MF", manifest)])
    .jar("fast/run.jar", "", &[])
    .jar("other.jar", "", &[("widget-core/A.class", "")]);
    for command in [
        "java -Xmx1g -jar app.jar",
        "java -cp app.jar Main",
        "./runs.jar",
        "java -jar shaded.jar",
        "java -jar thin.jar",
        "java -jar fast/run.jar",
        "java -cp 'classes:libs/*' Main",
        "java -cp unpacked Launcher",
        "java @arguments Main",
        "env CLASSPATH=libs/* java Main",
        "run",
    ] {
        assert!(image.traits(command).jars.contains("widget-core"), "{command}");
    }
    for command in ["java -jar other.jar app.jar", "java Main", "cat app.jar"] {
        assert!(!image.traits(command).jars.contains("widget-core"), "{command}");
    }
}

#[test]
fn a_python_package_counts_only_if_the_program_imports_it() {
    let site = "lib/python3.12/site-packages";
    let image = Image::with(&[
        (&format!("{site}/frame/__init__.py"), ""),
        (&format!("{site}/shop/cli.py"), "from . import handlers"),
        (&format!("{site}/shop/handlers.py"), "def run():\n    import os, frame.on as on"),
        (&format!("{site}/library.py"), "import frame"),
        ("bin/shop", "#!/usr/bin/env python3\nfrom shop.cli import main"),
        ("app/main.py", "import handlers"),
        ("app/handlers.py", "\u{feff}from frame import on\r\n"),
        ("app/__main__.py", "from .handlers import a"),
        ("plain.py", "# import frame\nimport helper"),
        ("helper.py", "import library"),
    ]);
    for command in
        ["shop", "python3 -u -X dev app/main.py", "python3 -um app", "python3 -mframe", "python3 -c 'import frame'"]
    {
        assert!(image.traits(command).python_packages.contains("frame"), "{command}");
    }
    for command in ["python3 plain.py -m frame", "python3"] {
        assert!(!image.traits(command).python_packages.contains("frame"), "{command}");
    }
}

#[test]
fn loops_pipes_and_broken_files_end_the_search_and_nothing_else() {
    let doubling = format!("A=aaaa\n{}last", "A=$A$A$A$A\n".repeat(1000));
    let image = Image::with(&[("a", "#!./a"), ("b", "b; b; b"), ("bad.jar", "PK\x05\x06"), ("doubling", &doubling)]);
    nix::unistd::mkfifo(&image.0.path().join("pipe.jar"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for command in ["a", "b", "java -jar bad.jar", "java -jar pipe.jar", "sh pipe.jar", "java @pipe.jar"] {
        assert!(image.traits(command).programs.contains(command.split(' ').next().unwrap()), "{command}");
    }
    assert!(image.traits("doubling").programs.contains("last"));
}
