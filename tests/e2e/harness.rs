//! Starts unwedge in a fresh PID namespace, as an unprivileged user, in a scratch directory.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::unistd::Uid;
use serde_json::Value;
use tempfile::TempDir;

/// Far above what any test needs, so that only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(150);
/// Not /tmp: each namespace has its own, since JVMs name files there after their pid.
const SCRATCH: &str = "/var/tmp";
/// Runs its arguments, and then lists the processes that they left.
const CENSUS: &str = r#""$@"; code=$?; for p in /proc/[0-9]*; do
    [ "$p" = /proc/1 ] || { read -r name <"$p/comm"; echo "$name"; }; done >left; exit $code"#;

/// A directory with the binary in it, which any user can reach wherever the checkout is.
/// `UNWEDGE_TEST_BINARY` names another build to test, such as the release one.
static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let binary = std::env::var("UNWEDGE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_unwedge").to_owned());
    let mut hasher = DefaultHasher::new();
    (&binary, Uid::current().as_raw()).hash(&mut hasher);
    let directory = Path::new(SCRATCH).join(format!("unwedge-tests-{:x}", hasher.finish()));
    let mut install = Command::new("install");
    assert!(install.arg("-D").arg(binary).arg(directory.join("unwedge")).status().unwrap().success());
    directory
});

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A working directory, and the environment of what runs in it.
pub struct Sandbox {
    directory: TempDir,
    env: Vec<(String, String)>,
    path: String,
    has_census: bool,
    prelude: String,
    /// The only capabilities of a run as root, in the words of `setpriv`.
    root_capabilities: Option<&'static str>,
}

impl Sandbox {
    pub fn new() -> Self {
        let directory = TempDir::new_in(SCRATCH).unwrap();
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let path = format!("{}:/usr/bin:/bin:/usr/local/bin:/usr/local/go/bin:/usr/sbin", BIN.display());
        let prelude = "mount -t tmpfs none /tmp && ".to_owned();
        Self { directory, env: Vec::new(), path, has_census: false, prelude, root_capabilities: None }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn first_on_path(mut self, directory: &str) -> Self {
        self.path = format!("{directory}:{}", self.path);
        self
    }

    /// Puts a shell at PID 1. Otherwise the kernel would clear up what unwedge left behind.
    pub fn with_census(self) -> Self {
        Self { has_census: true, ..self }
    }

    /// Stays root, with only such capabilities as "+setuid,+setgid". The tests must be run by root.
    #[allow(clippy::wrong_self_convention, reason = "this is a step of the builder, and no conversion")]
    pub fn as_root_with(self, capabilities: &'static str) -> Self {
        assert!(Uid::effective().is_root());
        Self { root_capabilities: Some(capabilities), ..self }
    }

    /// Shell commands that run in the namespace before privilege is dropped.
    pub fn mounting(self, commands: &str) -> Self {
        Self { prelude: format!("{}{commands} && ", self.prelude), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Copies a file of the repository in.
    pub fn copy(self, path: &str) -> Self {
        self.prepare(&format!("cp -r '{}' .", source(path).display()))
    }

    /// Runs a set-up command, outside any namespace.
    pub fn prepare(self, command: &str) -> Self {
        let mut shell = Command::new("sh");
        let done = shell.args(["-c", command]).current_dir(&self.directory).env("PATH", &self.path).output().unwrap();
        assert!(done.status.success(), "`{command}` failed: {}", String::from_utf8_lossy(&done.stderr));
        self
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The command that makes `line`, a shell command, PID 1.
    pub fn command(&self, line: &str) -> Command {
        let (namespace, user) = if Uid::effective().is_root() {
            ("", "--reuid=65534 --regid=65534 --clear-groups")
        } else {
            ("--map-current-user --keep-caps", "--inh-caps=-all --ambient-caps=-all")
        };
        let user = self.root_capabilities.map_or(user.to_owned(), |kept| format!("--bounding-set=-all,{kept}"));
        let mut command = Command::new("unshare");
        command.args(namespace.split_whitespace()).args(["--pid", "--fork", "--mount-proc", "--kill-child"]);
        command.args(["sh", "-c", &format!(r#"{}exec setpriv --pdeathsig=keep {user} "$@""#, self.prelude), "sh"]);
        command.args(["env", "--default-signal"]);
        if self.has_census {
            command.args(["sh", "-c", CENSUS, "sh"]);
        }
        command.args(["sh", "-c", &format!("exec {line}")]).current_dir(&self.directory);
        command.env_clear().envs(self.env.iter().cloned()).env("PATH", &self.path);
        command
    }

    pub fn start(&self, line: &str) -> Running<'_> {
        let output = |name| {
            let file = File::create(self.path(name)).unwrap();
            file.set_permissions(fs::Permissions::from_mode(0o666)).unwrap();
            // A server that opens /dev/stderr anew has an offset of its own, and we must not write over its lines.
            File::options().append(true).open(self.path(name)).unwrap()
        };
        // A session of its own keeps the terminal of whoever runs the tests out of them.
        let inner = self.command(line);
        let mut command = Command::new("setsid");
        command.arg(inner.get_program()).args(inner.get_args()).current_dir(&self.directory).env_clear();
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.spawn(command.stdin(Stdio::null()).stdout(output("stdout")).stderr(output("stderr")))
    }

    pub fn spawn(&self, command: &mut Command) -> Running<'_> {
        Running { sandbox: self, namespace: command.spawn().unwrap() }
    }

    pub fn run(&self, line: &str) -> Done {
        self.start(line).finish()
    }
}

pub struct Running<'a> {
    sandbox: &'a Sandbox,
    namespace: Child,
}

impl Running<'_> {
    /// Waits for `text` on stdout or stderr.
    pub fn wait_for(mut self, text: &str) -> Self {
        eventually(text, || {
            let has_ended = !self.is_running();
            let output = self.sandbox.read("stdout") + &self.sandbox.read("stderr");
            assert!(output.contains(text) || !has_ended, "it ended without printing {text:?}:\n{output}");
            output.contains(text).then_some(())
        });
        self
    }

    pub fn is_running(&mut self) -> bool {
        self.namespace.try_wait().unwrap().is_none()
    }

    /// The topmost process called `name`, as we number it.
    pub fn pid_of(&self, name: &str) -> u32 {
        eventually(name, || {
            let mut queue = std::collections::VecDeque::from([self.namespace.id()]);
            while let Some(pid) = queue.pop_front() {
                let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
                if read("comm").trim() == name {
                    return Some(pid);
                }
                let children = read(&format!("task/{pid}/children"));
                queue.extend(children.split_whitespace().map(|child| child.parse::<u32>().unwrap()));
            }
            None
        })
    }

    pub fn signal(self, signal: &str) -> Self {
        self.signal_to("unwedge", signal)
    }

    pub fn signal_to(self, name: &str, signal: &str) -> Self {
        let kill = format!("kill -{signal} {}", self.pid_of(name));
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self
    }

    pub fn finish(mut self) -> Done {
        let status = eventually("the namespace to end", || self.namespace.try_wait().unwrap());
        let (stdout, stderr) = (self.sandbox.read("stdout"), self.sandbox.read("stderr"));
        if self.sandbox.has_census {
            assert_eq!(fs::read_to_string(self.sandbox.path("left")).unwrap(), "", "processes were left\n{stderr}");
        }
        Done { code: status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.namespace.kill();
        let _ = self.namespace.wait();
    }
}

#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text) && !self.stdout.contains(text), "{text:?} in:\n{self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert_eq!(self.stdout, text, "\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn quietly(self) -> Self {
        assert_eq!(self.stderr, "");
        self
    }

    /// The findings of `check --format json`.
    pub fn findings(&self) -> Vec<Value> {
        let all: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"));
        all["findings"].as_array().unwrap().clone()
    }
}

/// Runs one command line in a sandbox that needs nothing else.
pub fn run(line: &str) -> Done {
    Sandbox::new().run(line)
}
