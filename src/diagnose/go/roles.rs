//! What a goroutine's stack says of it: whether it is parked, or in the middle of something that should end.

use crate::diagnose::{Frame, State, Thread, Wait};

/// Calls that should return, each by how its name begins and with what it waits for. The first that fits counts.
const CALLS: [(&str, &str); 25] = [
    ("net.(*Resolver).lookup", "a DNS answer"),
    ("net.(*Dialer).DialContext", "a connection"),
    ("tls.(*Conn).clientHandshake", "a TLS handshake"),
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
/// Packages that only carry the calls of others, so that their frames say nothing of what a goroutine does.
const CARRIERS: [&str; 8] = ["wait.", "retry.", "backoff.", "errgroup.", "rest.", "gentype.", "http2.", "clock."];

/// The first or last word in the name of a function that runs for as long as the program does, or waits for work.
const LASTING: &str = "main run runner start serve server listen loop watch watcher work worker consume consumer pop next \
    take dequeue recv receive tick monitor execute idle park block stall forever periodically signal signals interrupt";
/// The first word in the name of a function that waits for something which should come.
const EXPECTING: &str = "wait await retry connect reconnect dial acquire init initialize load migrate bootstrap ensure";
/// What a function may be named as waiting for, in a healthy program.
const AWAITED_AT_REST: &str = "shutdown stop exit quit term termination cancel done close event events job jobs message \
    messages task tasks change changes update updates";
/// What a function such as `handleConn` serves for as long as its peer stays.
const SESSIONS: &str = "conn connection client session peer stream socket websocket";
/// What a function such as `readFrame` reads, for an idle loop and for a stuck request alike.
const UNITS: &str = "message msg frame packet line request command event pump";
const STOPPING: &str = "shutdown shut stop close drain terminate cleanup teardown";
const SLEEPING: &str = "sleep pause delay backoff nap snooze";

impl Frame {
    fn is_own(&self) -> bool {
        !self.is_library && !self.is_dependency
    }

    fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.function.starts_with(start))
    }

    /// The words of its name, in lower case. A closure goes by the name of the function around it.
    fn words(&self) -> Vec<String> {
        let is_closure = |part: &&str| part.trim_start_matches("func").chars().all(|c| c.is_ascii_digit());
        let plain = self.function.replace("[...]", "");
        let mut words = Vec::<String>::new();
        let mut previous = '_';
        for c in plain.rsplit('.').find(|part| !is_closure(part)).unwrap_or_default().chars() {
            if c != '_' && (previous == '_' || c.is_uppercase() && !previous.is_uppercase()) {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut().filter(|_| c != '_') {
                word.push(c.to_ascii_lowercase());
            }
            previous = c;
        }
        words
    }

    pub fn is_closure(&self) -> bool {
        self.function.split(".func").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn is_lasting(&self) -> bool {
        let words = self.words();
        let is_wait = words.first().is_some_and(|word| word == "wait");
        let is_at_rest = is_wait && words.iter().any(|word| is_among(Some(word), AWAITED_AT_REST));
        let is_session = is_among(words.first(), "handle") && is_among(words.last(), SESSIONS);
        is_at_rest || is_session || is_among(words.last(), LASTING) || is_among(words.first(), LASTING)
    }

    fn reads_a_unit(&self) -> bool {
        let words = self.words();
        is_among(words.first(), "read") && is_among(words.last(), UNITS)
    }

    /// The `Wait` of a group and the `Get` of a queue do not say what they wait for.
    fn is_bare_wait(&self) -> bool {
        matches!(&self.words()[..], [word] if word == "wait" || word == "get")
    }

    fn is_expecting(&self) -> bool {
        // A closure in `init` is often a goroutine that the package started, and no part of the initialisation.
        let may_outlive_it = self.is_closure() && self.is_own();
        !may_outlive_it && is_among(self.words().first(), EXPECTING) && !self.is_lasting() && !self.is_bare_wait()
    }

    fn is_carrier(&self) -> bool {
        let is_helper = || self.words().iter().any(|word| is_among(Some(word), SLEEPING));
        self.is_library
            || self.is_dependency && self.starts_with_any(&CARRIERS)
            || self.function.ends_with(".RoundTrip")
            || is_helper()
    }
}

fn is_among(word: Option<&String>, list: &str) -> bool {
    word.is_some_and(|word| list.split_whitespace().any(|known| known == word))
}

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
    let stops = |frame: &Frame| {
        let words = frame.words();
        // A function such as `waitForStopOrTimeout` has not begun to stop.
        let is_waiting = words.first().is_some_and(|word| word == "wait") && !is_among(words.last(), STOPPING);
        !is_waiting && words.iter().any(|word| is_among(Some(word), STOPPING))
    };
    goroutine.wait != Some(Wait::Signal) && goroutine.stack.iter().any(stops)
}

pub fn is_accepting(goroutine: &Thread) -> bool {
    goroutine.stack.iter().take_while(|frame| frame.is_library).any(|frame| frame.function == "poll.(*FD).Accept")
}

pub fn is_in_progress(goroutine: &Thread) -> bool {
    awaited_result(goroutine).is_some()
        || expecting_frame(goroutine).is_some()
        || is_handler(goroutine)
        || is_reconciling(goroutine)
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
