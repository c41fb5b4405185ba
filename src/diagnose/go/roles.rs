//! What a goroutine's stack says of it: whether it is parked, or in the middle of something that should end.

use crate::diagnose::{Frame, State, Thread, Wait};

/// Calls that should return, each by how its name begins and with what it waits for. The first that fits counts.
const CALLS: [(&str, &str); 26] = [
    ("net.(*Resolver).lookup", "a DNS answer"),
    ("net.(*Dialer).DialContext", "a connection"),
    ("tls.(*Conn).clientHandshake", "a TLS handshake"),
    ("http.(*Transport).getConn", "a connection for an HTTP request"),
    ("http.(*Transport).roundTrip", "an HTTP response"),
    ("http2.(*Transport).RoundTrip", "an HTTP response"),
    ("grpc.(*ClientConn).Invoke", "a gRPC response"),
    ("grpc.newClientStream", "a gRPC connection"),
    ("grpc.DialContext", "a gRPC connection"),
    ("sql.(*DB).conn", "a connection of its database pool"),
    ("pgxpool.(*Pool).Acquire", "a connection of its database pool"),
    ("sql.(*", "the database"),
    ("pgx.(*Conn).Exec", "the database"),
    ("pgx.(*Conn).Query", "the database"),
    ("exec.(*Cmd).Wait", "a command"),
    ("semaphore.(*Weighted).Acquire", "a semaphore"),
    ("rate.(*Limiter).Wait", "a rate limiter"),
    ("singleflight.(*Group).Do", "a call that it shares"),
    ("io.(*pipe).write", "the reader of a pipe"),
    ("poll.(*FD).Write", "room to write"),
    ("io.ReadAll", "the end of its input"),
    ("syscall.Flock", "a file lock"),
    ("syscall.FcntlFlock", "a file lock"),
    ("unix.Flock", "a file lock"),
    ("bbolt.flock", "a file lock"),
    ("os.OpenFile", "a file to open"),
];
/// The functions under which a server runs one request.
const HANDLERS: [&str; 4] = [
    "http.serverHandler.ServeHTTP",
    "http.(*http2serverConn).runHandler",
    "http2.(*serverConn).runHandler",
    "grpc.(*Server).handleStream",
];
/// The functions in which a server that stops waits for those requests.
const DRAINS: [&str; 3] = ["http.(*Server).Shutdown", "grpc.(*Server).GracefulStop", "httptest.(*Server).Close"];
/// Packages of client-go and controller-runtime, in which a controller's goroutines wait for their next piece of work.
const PARKING: [&str; 7] = ["workqueue.", "priorityqueue.", "wait.", "cache.", "watch.", "streaming.", "manager."];

/// The wait in the words of a dump. It is empty for a goroutine that runs.
pub fn status(goroutine: &Thread) -> &str {
    match &goroutine.wait {
        Some(Wait::Runtime { what }) => what,
        Some(Wait::Signal) => "select",
        _ => "",
    }
}

/// What a goroutine waits on, where others may refer to it too.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Primitive {
    Mutex,
    ReadLock,
    WriteLock,
    WaitGroup,
    Channel,
}

pub fn primitive(goroutine: &Thread) -> Option<Primitive> {
    let named = |frame: &Frame| match frame.function.as_str() {
        "sync.(*Mutex).Lock" => Some(Primitive::Mutex),
        "sync.(*RWMutex).RLock" => Some(Primitive::ReadLock),
        "sync.(*RWMutex).Lock" => Some(Primitive::WriteLock),
        "sync.(*WaitGroup).Wait" => Some(Primitive::WaitGroup),
        _ => None,
    };
    let in_library = goroutine.stack.iter().take_while(|frame| frame.is_library).find_map(named);
    let on_channel = || status(goroutine).starts_with("chan ").then_some(Primitive::Channel);
    in_library.or_else(on_channel).filter(|_| goroutine.state == State::Sleeping)
}

/// Whether it waits in one of the ways in which an idle goroutine does.
fn waits_routinely(goroutine: &Thread) -> bool {
    // A context that is never cancelled has nil for its channel.
    let routine = [
        "chan receive",
        "chan receive (nil chan)",
        "select",
        "select (no cases)",
        "sleep",
        "sync.Cond.Wait",
        "IO wait",
        "syscall",
    ];
    routine.contains(&status(goroutine)) || primitive(goroutine) == Some(Primitive::WaitGroup)
}

/// The frames that the program's own innermost function has called. With no such function, that is all of them.
fn callees(goroutine: &Thread) -> &[Frame] {
    goroutine.stack.split(|frame| frame.is_own() && !frame.is_carrier()).next().unwrap_or_default()
}

/// The frames that say what the goroutine does, innermost first.
pub fn telling_frames(goroutine: &Thread) -> impl DoubleEndedIterator<Item = &Frame> {
    goroutine.stack.iter().filter(|frame| !frame.is_carrier())
}

pub fn own_frames(goroutine: &Thread) -> impl Iterator<Item = &Frame> {
    telling_frames(goroutine).filter(|frame| frame.is_own())
}

/// What it waits for, if it is in a call that should return.
pub fn awaited_result(goroutine: &Thread) -> Option<&'static str> {
    let callees = callees(goroutine);
    // A closure may be a goroutine that the call has left behind.
    let is_called =
        |start: &str| callees.iter().any(|it| it.function.starts_with(start) && !it.is_own() && !it.is_closure());
    // The wait for the command itself is a system call.
    if is_called("exec.(*Cmd).Wait") && matches!(status(goroutine), "chan receive" | "select") {
        return Some("the output of a command that has exited");
    }
    CALLS.iter().find(|(start, _)| is_called(start)).map(|(_, what)| *what)
}

/// The function whose name says that the goroutine waits for something which should come, as `WaitForCacheSync` does.
pub fn expecting_frame(goroutine: &Thread) -> Option<&Frame> {
    let inner = telling_frames(goroutine).take_while(|frame| !frame.is_lasting());
    inner.take(4).filter(|frame| frame.is_expecting()).last()
}

/// Whether it polls for a condition with the helpers of Kubernetes, or retries with a well-known package.
pub fn is_retrying(goroutine: &Thread) -> bool {
    let starts = ["wait.Poll", "wait.ExponentialBackoff", "backoff.Retry", "retry.Do", "retry.OnError"];
    // A goroutine that was started only to poll does periodic work.
    let is_periodic = || telling_frames(goroutine).all(Frame::is_closure);
    callees(goroutine).iter().any(|frame| frame.starts_with_any(&starts)) && !is_periodic()
}

/// Whether an answer from the network might end its wait. A dependency often has another goroutine read that answer.
pub fn may_wait_for_a_peer(goroutine: &Thread) -> bool {
    let is_in_dependency = goroutine.own_frame().is_some_and(|frame| frame.is_dependency);
    let is_polling = status(goroutine) == "sleep" || expecting_frame(goroutine).is_some();
    is_in_dependency || is_polling || status(goroutine) == "IO wait" || awaited_result(goroutine).is_some()
}

pub fn is_handler(goroutine: &Thread) -> bool {
    goroutine.stack.iter().any(|frame| frame.starts_with_any(&HANDLERS))
}

/// Whether it is a controller's worker that has taken an item from its queue.
pub fn is_reconciling(goroutine: &Thread) -> bool {
    let has_item = |frame: &Frame| frame.function.ends_with(".Reconcile") || frame.function.contains(".processNext");
    let is_queueing = goroutine.stack.iter().any(|frame| frame.starts_with_any(&PARKING[..2]));
    !is_queueing && telling_frames(goroutine).skip_while(|frame| frame.function.contains(".processNext")).any(has_item)
}

pub fn is_draining(goroutine: &Thread) -> bool {
    goroutine.stack.iter().any(|frame| frame.starts_with_any(&DRAINS))
}

pub fn is_stopping(goroutine: &Thread) -> bool {
    goroutine.wait != Some(Wait::Signal) && goroutine.stack.iter().any(Frame::is_stopping)
}

pub fn is_accepting(goroutine: &Thread) -> bool {
    goroutine.stack.iter().take_while(|frame| frame.is_library).any(|frame| frame.function == "poll.(*FD).Accept")
}

pub fn is_in_progress(goroutine: &Thread) -> bool {
    awaited_result(goroutine).is_some()
        || expecting_frame(goroutine).is_some()
        || is_handler(goroutine)
        || is_reconciling(goroutine)
        || is_draining(goroutine)
}

/// Whether it waits where it would for as long as all is well: for a signal, a client, or its next piece of work.
pub fn is_parked(goroutine: &Thread) -> bool {
    let is_for_good = goroutine.wait == Some(Wait::Signal) || status(goroutine) == "select (no cases)";
    let is_in_lasting_function = || {
        // A dependency's `Run` or `Wait` lasts only if the program's own call of it does.
        let rests = |frame: &Frame| frame.is_lasting() || frame.is_bare_wait();
        let is_decisive = |frame: &&Frame| !frame.reads_a_unit();
        telling_frames(goroutine).find(is_decisive).is_none_or(rests)
            && own_frames(goroutine).find(is_decisive).is_none_or(|own| rests(own) || own.is_closure())
    };
    is_for_good
        || is_accepting(goroutine)
        || waits_routinely(goroutine) && !is_in_progress(goroutine) && is_in_lasting_function()
}

/// Whether it is a part of the runtime or of a library that has nothing to do. Such goroutines are folded away.
pub fn is_idle(goroutine: &Thread) -> bool {
    if goroutine.stack.is_empty() {
        return false;
    }
    let Some(innermost) = goroutine.own_frame() else { return !is_handler(goroutine) };
    if is_accepting(goroutine) {
        return true;
    }
    let is_dependency_only = !goroutine.stack.iter().any(Frame::is_own);
    let is_parking = innermost.is_dependency && innermost.starts_with_any(&PARKING) && !is_retrying(goroutine);
    (is_dependency_only || is_parking)
        && waits_routinely(goroutine)
        && !is_in_progress(goroutine)
        && !is_stopping(goroutine)
}
