//! Turns symbols into the names that their source has, and tells library code from the program's own.

use cpp_demangle::{DemangleOptions, DemangleWrite};

use super::Call;
use crate::diagnose::clip_name;

/// A short symbol can expand exponentially when it is demangled.
const MAX_DEMANGLED_BYTES: usize = 16 << 10;

const SYSTEM_FILES: &str = "libc.so libc- libc.musl ld- libpthread librt libdl libm.so libstdc++ libc++ libgcc_s libstd- \
    libgomp libomp libiomp libuv.so libjemalloc";
const LIBRARY_PREFIXES: &str = "_ std:: core:: alloc:: tokio:: mio:: rayon:: rayon_core:: parking_lot crossbeam futures_ \
    pthread_ sem_ futex_ lll_ epoll_ gomp_ GOMP_ uv_";
/// Functions of libc and libstdc++ that a blocked thread of a statically linked program may have on its stack.
const LIBRARY_FUNCTIONS: &str = "start_thread clone clone3 execute_native_thread_routine syscall read readv pread write \
    writev open open64 openat flock fcntl fcntl64 lockf accept accept4 connect recv recvfrom recvmsg send sendto sendmsg \
    poll ppoll select pselect sleep usleep nanosleep clock_nanosleep pause sigwait sigwaitinfo sigtimedwait sigsuspend \
    wait wait4 waitid waitpid system do_system pclose fopen fgets fread fwrite fflush getline getdelim getchar puts \
    printf fprintf new_do_write do_futex_wait exit raise getaddrinfo abort dlopen dlclose \
    syslog malloc free libc_start_main_stage2 libc_exit_fini sccp";

/// Calls that wait for a lock which records no owner.
const LOCKS: [(&str, &str); 7] = [
    ("pthread_mutex_lock", "a mutex"),
    ("Mutex::lock", "a Mutex"),
    ("RwLock::", "a RwLock"),
    ("pthread_rwlock_", "a read-write lock"),
    ("Once::call", "a one-time initialisation"),
    ("pthread_once", "a one-time initialisation"),
    ("cxa_guard_acquire", "the initialisation of a static variable"),
];

/// Calls that say more than the system call which they wait in. They are shown even for a stripped program.
const TELLING: &str =
    "exit abort pthread_cond_destroy pthread_barrier_wait dlopen dlclose getaddrinfo syslog malloc free";

pub fn is_telling(function: &str) -> bool {
    TELLING.split(' ').any(|known| function == known)
}

pub fn lock(calls: &[Call]) -> Option<&'static str> {
    let mut inner = calls.iter().take_while(|call| call.is_library);
    inner.find_map(|call| LOCKS.iter().find(|(part, _)| call.function().contains(part))).map(|(_, name)| *name)
}

pub fn is_system_file(name: &str) -> bool {
    SYSTEM_FILES.split_whitespace().any(|prefix| name.starts_with(prefix))
}

/// Whether a function that is linked into the program is library code. `function` comes from [`readable`].
pub fn is_library(function: &str) -> bool {
    LIBRARY_PREFIXES.split_whitespace().any(|prefix| function.starts_with(prefix))
        || LIBRARY_FUNCTIONS.split_whitespace().any(|known| function == known)
}

/// The name of a symbol, with no hash, parameters, type arguments or compiler's suffix.
pub fn readable(symbol: &str) -> String {
    let symbol = symbol.split('@').next().unwrap_or_default();
    let name = rust(symbol).or_else(|| cpp(symbol.split('.').next()?));
    clip_name(&name.map_or_else(|| c(symbol).to_owned(), |name| without_arguments(&name)))
}

fn c(symbol: &str) -> &str {
    let name = symbol.split('.').next().unwrap_or_default();
    let name = name.strip_prefix("__GI_").unwrap_or(name);
    let public = name.strip_prefix("__libc_").unwrap_or(name.trim_start_matches('_'));
    if is_library(public) { public } else { name }
}

fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    // Rust's older mangling is the same as C++'s, and only the hash at its end tells them apart.
    let plain = format!("{name:#}");
    (symbol.starts_with("_R") || plain != name.to_string()).then_some(plain)
}

struct Bounded(String);

impl DemangleWrite for Bounded {
    fn write_string(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() < MAX_DEMANGLED_BYTES { Ok(()) } else { Err(std::fmt::Error) }
    }
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol.as_bytes())?).ok()?;
    let mut name = Bounded(String::new());
    parsed.structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some(name.0.replace("(anonymous namespace)::", ""))
}

/// Turns `<a::B<T> as c::D>::e` into `a::B::e`.
fn without_arguments(name: &str) -> String {
    let (name, operator) =
        name.split_at(name.rfind("::operator").filter(|&at| !name[at..].contains(">::")).unwrap_or(name.len()));
    let name = name.replace("->", "");
    let mut kept = String::new();
    let mut depth = 0_usize;
    for c in name.trim_start_matches(['<', '&']).chars() {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => kept.push(c),
            _ => {}
        }
    }
    if let Some((owner, rest)) = kept.split_once(" as ") {
        // A bare type parameter says less than its trait does.
        let method = rest.rsplit("::").next().unwrap_or_default();
        kept =
            if owner.contains("::") && !owner.contains(' ') { format!("{owner}::{method}") } else { rest.to_owned() };
    }
    kept.replace("::::", "::").trim_end_matches("::").to_owned() + operator
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::MAX_NAME_BYTES;

    const NAMES: [(&str, &str, bool); 7] = [
        ("___pthread_mutex_lock", "pthread_mutex_lock", true),
        ("__libc_read", "read", true),
        ("load_config.constprop.0", "load_config", false),
        ("_ZNSt10lock_guardISt5mutexEC2ERS0_", "std::lock_guard::lock_guard", true),
        ("_ZN12_GLOBAL__N_15Cache4warmEi.cold", "Cache::warm", false),
        ("_ZN3app4load17h0123456789abcdefE", "app::load", false),
        ("_RNvCs1234_3app4load", "app::load", false),
    ];

    #[test]
    fn symbols_read_as_their_source_does() {
        for (symbol, name, is_foreign) in NAMES {
            assert_eq!((readable(symbol).as_str(), is_library(name)), (name, is_foreign));
        }
        assert_eq!(without_arguments("<app::Pool<T> as core::ops::Drop>::drop"), "app::Pool::drop");
        assert_eq!(without_arguments("<std::sync::Mutex<u8>>::lock::<i8>"), "std::sync::Mutex::lock");
    }

    #[test]
    fn a_damaged_symbol_gives_a_bounded_name() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..3000 {
            let mut symbol = NAMES[random.usize(..NAMES.len())].0.repeat(random.usize(1..9)).into_bytes();
            let at = random.usize(..symbol.len());
            symbol[at] = random.u8(..);
            assert!(readable(&String::from_utf8_lossy(&symbol)).len() <= MAX_NAME_BYTES);
        }
    }
}
