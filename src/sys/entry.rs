//! The process entry point.
//!
//! Rust's own start-up code ignores SIGPIPE and opens /dev/null on closed standard descriptors.
//! The child would inherit both, so the C runtime calls us directly.

use std::ffi::{CStr, c_char};
use std::os::fd::IntoRawFd;

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::activation::Sockets;
use super::signal::Inherited;

/// What the process was started with, byte for byte and in order.
pub struct Invocation {
    /// The name that we were called by, from `argv[0]`.
    pub name: &'static CStr,
    /// The arguments after the program's name.
    pub args: Vec<&'static CStr>,
    pub env: Vec<&'static CStr>,
    pub signals: Inherited,
    pub sockets: Option<&'static Sockets>,
}

/// Defines C's `main`, which calls `$run` with the [`Invocation`] and exits with the code that it returns.
#[macro_export]
macro_rules! entry_point {
    ($run:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn main(
            _: std::ffi::c_int,
            argv: *const *const std::ffi::c_char,
            envp: *const *const std::ffi::c_char,
        ) -> std::ffi::c_int {
            // SAFETY: these are the C runtime's own arrays, and no code of ours has run before.
            $run(unsafe { $crate::Invocation::take(argv, envp) }).into()
        }
    };
}

impl Invocation {
    /// # Safety
    /// The arguments are those of C's `main`, which calls this before anything else.
    pub unsafe fn take(argv: *const *const c_char, envp: *const *const c_char) -> Self {
        // This comes first, since the kernel drops a signal that PID 1 neither blocks nor handles.
        let signals = Inherited::block_all();
        reserve_standard_descriptors();
        // SAFETY: the C runtime passes null-terminated arrays, and nothing here changes the environment.
        let (mut words, env) = unsafe { (strings(argv).fuse(), strings(envp).collect::<Vec<_>>()) };
        // SAFETY: nothing has been opened above descriptor 2.
        let sockets = unsafe { Sockets::claim(&env) }.map(|sockets| &*Box::leak(Box::new(sockets)));
        let name = words.next().unwrap_or_default();
        Self { name, args: words.collect(), env, signals, sockets }
    }
}

/// # Safety
/// `array` is a null-terminated array of C strings that live as long as the process.
unsafe fn strings(array: *const *const c_char) -> impl Iterator<Item = &'static CStr> {
    (0..).map_while(move |index| {
        // SAFETY: the iteration ends at the terminating null, so every index is in bounds.
        unsafe { (*array.add(index)).as_ref().map(|start| CStr::from_ptr(start)) }
    })
}

/// Fills any of descriptors 0, 1 and 2 that is closed, so that no file of ours gets its number. The placeholders close
/// on exec, so the child finds the same descriptors closed.
fn reserve_standard_descriptors() {
    for fd in 0..3 {
        // SAFETY: F_GETFD takes no pointer and changes nothing.
        if unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1 {
            let _ = open("/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).map(|fd| fd.into_raw_fd());
        }
    }
}
