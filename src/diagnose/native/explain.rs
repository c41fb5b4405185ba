//! Explains a hang by the library call that says what is going on, where the wait inside that call would not.

use crate::diagnose::weight::Weight;
use crate::diagnose::{Explanation, Process, State, Thread, Wait};

pub const EXIT: &str = "exit";
pub const DESTROY_CONDITION: &str = "pthread_cond_destroy";
/// The start of the names of the functions in which a Tokio runtime that is dropped waits for its blocking tasks.
const TOKIO_SHUTDOWN: [&str; 2] =
    ["tokio::runtime::blocking::pool::BlockingPool::", "tokio::runtime::blocking::shutdown::"];

pub fn calls(thread: &Thread, function: &str) -> bool {
    thread.stack.iter().any(|frame| frame.is_library && frame.function == function)
}

pub fn explain(process: &Process) -> Option<Explanation> {
    let find =
        |is_it: &dyn Fn(&Thread) -> bool| process.threads.iter().find(|it| it.state != State::Stopped && is_it(it));
    if let Some(thread) = find(&|thread| calls(thread, DESTROY_CONDITION)) {
        let within = if calls(thread, EXIT) { " inside exit" } else { "" };
        let text = format!(
            "{} of {process} is stuck in {DESTROY_CONDITION}{}{within}, which waits until no thread waits on that \
             condition variable",
            thread.title(process),
            thread.at_own_frame(),
        );
        return Some(going_on(text, thread, thread.referrers.first().copied()));
    }
    if let Some(thread) = find(&is_dropping_tokio) {
        let text = format!(
            "{process} is dropping its Tokio runtime{}, which waits for its blocking tasks",
            thread.at_own_frame()
        );
        let others = process.threads.iter().filter(|other| other.tid != thread.tid && other.weight() > Weight::Idle);
        return Some(going_on(text, thread, others.max_by_key(|other| other.weight()).map(|other| other.tid)));
    }
    let thread = find(&|thread| calls(thread, EXIT))?;
    let mut callers = thread.stack.iter().skip_while(|frame| frame.function != EXIT);
    let text = match callers.find(|frame| !frame.is_library) {
        Some(caller) => format!("{process} is inside exit, called from {caller}"),
        None => format!("{process} is inside exit"),
    };
    Some(Explanation::continued(text, vec![thread.tid]))
}

fn is_dropping_tokio(thread: &Thread) -> bool {
    let mut library = thread.stack.iter().take_while(|frame| frame.is_library);
    thread.wait == Some(Wait::Futex)
        && library.any(|frame| TOKIO_SHUTDOWN.iter().any(|it| frame.function.starts_with(it)))
}

fn going_on(text: String, thread: &Thread, awaited: Option<i32>) -> Explanation {
    match awaited {
        Some(awaited) => Explanation::continued(text, vec![thread.tid, awaited]),
        None => Explanation::complete(text, vec![thread.tid]),
    }
}
