//! What a thread's frames in the standard library say about it.

use crate::diagnose::{Frame, MAIN_THREAD, SocketState, State, Thread, Wait};

/// Stands for the interpreter's C code beneath a function that it calls on its way out.
pub const FINALIZE: &str = "Py_FinalizeEx";

/// Threads that only serve a pool or a queue.
const SERVICES: [(&str, &str); 7] = [
    ("pool.py", "_handle_workers"),
    ("pool.py", "_handle_tasks"),
    ("pool.py", "_handle_results"),
    ("process.py", "wait_result_broken_or_wakeup"),
    ("handlers.py", "dequeue"),
    ("resource_tracker.py", "main"),
    ("forkserver.py", "main"),
];

/// Workers that have no work while they are in a queue's `get`.
const WORKERS: [(&str, &str); 2] = [("pool.py", "worker"), ("process.py", "_process_worker")];

/// The files that a main thread's stack can begin in before the program has ended.
const LAUNCHERS: [&str; 6] = ["runpy", "importlib", "zipimport", "site", "threading", "main.py"];

pub fn is_call(frame: &Frame, file: &str, function: &str) -> bool {
    frame.is_library && frame.file.as_deref() == Some(file) && short_name(frame) == function
}

pub fn short_name(frame: &Frame) -> &str {
    frame.function.rsplit('.').next().unwrap_or_default()
}

/// Whether the thread is in this library function, and has not called the program back from there.
pub fn is_in(thread: &Thread, file: &str, function: &str) -> bool {
    thread.stack.iter().take_while(|frame| frame.is_library).any(|frame| is_call(frame, file, function))
}

/// A program runs inside its main module. A stack that begins elsewhere was begun after that ended.
pub fn mark_exit_handler(main: &mut Thread) {
    let Some(first) = main.stack.last() else { return };
    let is_launcher =
        first.is_library && LAUNCHERS.iter().any(|l| first.file.as_ref().is_some_and(|f| f.starts_with(l)));
    // The frames of a running thread change as they are read: a generator that has yielded has no caller.
    if short_name(first) != "<module>" && !is_launcher && !matches!(main.state, State::Running | State::Spinning) {
        main.stack.push(Frame { function: FINALIZE.to_owned(), is_library: true, ..Frame::default() });
    }
}

/// `for_thread` is its wait for another thread, if its frames show one.
pub fn mark(thread: &mut Thread, for_thread: Option<Wait>) {
    let Some(innermost) = thread.stack.first().filter(|_| thread.state == State::Sleeping) else { return };
    let is_fetching = |pair: &[Frame]| {
        matches!(pair, [callee, caller] if short_name(callee) == "get"
            && WORKERS.iter().any(|(file, function)| is_call(caller, file, function)))
    };
    let library = thread.stack.split(|frame| !frame.is_library).next().unwrap_or_default();
    let is_futex = thread.wait == Some(Wait::Futex);
    // The queue of a thread pool is written in C, and so has no frame.
    thread.is_idle = is_call(innermost, "thread.py", "_worker")
        || is_futex && (is_call(innermost, "pool.py", "worker") || is_in(thread, "queues.py", "_feed"))
        || library.windows(2).any(is_fetching)
        || SERVICES.iter().any(|(file, function)| is_in(thread, file, function))
        || is_idle_framework(thread);
    if !is_futex {
        return;
    }
    // A lock is written in C too, so its waiter's innermost frame is the caller's. The wait for the GIL is
    // also a futex, but has a time limit.
    let is_locking = !innermost.is_library || matches!(short_name(innermost), "acquire" | "__enter__");
    if for_thread.is_some() {
        thread.wait = for_thread;
    } else if is_locking && !thread.is_timed {
        thread.wait = Some(Wait::Lock { name: "a lock".to_owned(), owner: None });
    }
}

pub fn is_programs(frame: &Frame) -> bool {
    !frame.is_library && !frame.is_dependency
}

/// A package's own thread or worker process waits for a client, or for a job to call the program's code with.
fn is_idle_framework(thread: &Thread) -> bool {
    let is_listening = match &thread.wait {
        Some(Wait::Events { sockets }) => sockets.iter().any(|socket| socket.state == SocketState::Listening),
        Some(Wait::Socket(socket)) => socket.state == SocketState::Listening,
        _ => false,
    };
    let is_worker = thread.name != MAIN_THREAD && is_in(thread, "queue.py", "get");
    (is_listening || is_worker) && thread.own_frame().is_some() && !thread.stack.iter().any(is_programs)
}
