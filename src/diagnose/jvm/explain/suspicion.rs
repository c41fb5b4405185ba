//! How much a Java thread's wait says about a hang. The JDK's frames tell what it waits for, and the program's
//! frames tell whether it is in the middle of something or only goes round its loop.

use crate::diagnose::{Frame, MAIN_THREAD, SocketState, State, Thread, Wait};

/// Frames below which a thread runs one task of many.
const RUNS_TASKS: &str = "ThreadPoolExecutor.runWorker|ForkJoinPool.runWorker|QueuedThreadPool.runJob|\
    EnhancedQueueExecutor$ThreadBody.run|TimerThread.mainLoop";
/// Frames below which no thread should stay for long: a request's handler, a periodic task, or an event loop.
const EXPECTS_AN_ANSWER: &str = "Exchange.run|.doFilter|HttpServlet.service|SocketProcessorBase.run|HttpConnection.onFillable|\
    Connectors.executeRootHandler|.onHalfClose|FutureTask.runAndReset|SingleThreadEventExecutor|Finalizer.runFinalizer";
const WAITS_FOR_ROOM: &str = "Queue.put|Queue.offer|Deque.put|Deque.offer|Queue.transfer|Semaphore.acquire|Semaphore.tryAcquire|\
    StampedLock.|Stream.awaitSpace|PipedInputStream.read|Inet4AddressImpl.lookup|Inet6AddressImpl.lookup";
const WAITS_FOR_RESULT: &str = "FutureTask.get|Future.get|Future.join|ForkJoinTask.|ForkJoinPool.invoke|CountDownLatch.await|\
    CyclicBarrier.await|Phaser.|Exchanger.exchange|Thread.join|.awaitTermination|.invokeAll|.invokeAny|CompletionService.take|\
    Promise.await|.blockingGet|.runBlocking";
const WAITS_FOR_WORK: &str = "Queue.take|Queue.poll|Deque.take|Deque.poll|ReferenceQueue.remove|WatchService.|.accept|\
    SelectorImpl.|DatagramSocket.receive|Consumer.poll";
/// How the names of methods begin that take something from a pool.
const BORROWS: &str = "borrow|getConnection|acquire|lease|checkout|checkOut|getResource|getPoolEntry";
/// Parts of the names of methods that sleep until something has happened.
const POLLS: &str = "wait|until|retry|retries|reconnect|backoff|drain";
/// Parts of the names of methods that only sleep, so that their caller says what the sleep is for.
const SLEEP_HELPERS: &str = "sleep|pause|snooze|delay|quietly|uninterruptibl";
/// The names of methods that only lead to the program's real ones.
const GLUE: &str = "lambda$|access$";

/// From least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspicion {
    /// It waits for work, or sleeps between rounds.
    Bystander,
    /// An idle thread may look like this too.
    Slight,
    /// It waits in the middle of something.
    Interrupted,
    /// It needs something that it should get at once.
    Starved,
    Spinning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    Work,
    Time,
    /// A condition or a notification, which may stand for anything.
    Condition,
    /// The end of what another thread does.
    Result,
    /// A lock, a permit, room in a queue, or an answer from outside.
    Resource,
    Child,
    /// It is running.
    Nothing,
}

pub fn has(thread: &Thread, parts: &str) -> bool {
    thread.stack.iter().any(|frame| !is_users(frame) && mentions(&frame.function, parts))
}

fn mentions(text: &str, parts: &str) -> bool {
    parts.split('|').any(|part| text.contains(part))
}

fn is_users(frame: &Frame) -> bool {
    !frame.is_library && !frame.is_dependency
}

fn method(frame: &Frame) -> &str {
    frame.function.rsplit('.').next().unwrap_or_default()
}

pub fn is_in_task(thread: &Thread) -> bool {
    !thread.is_idle && has(thread, RUNS_TASKS)
}

/// The program's frames that say what a thread is doing, innermost first.
pub fn telling_frames(thread: &Thread) -> Vec<&Frame> {
    let mut frames: Vec<&Frame> = thread.stack.iter().filter(|frame| is_users(frame)).collect();
    let is_helper = |frame: &Frame| method(frame) == "nap" || mentions(&method(frame).to_lowercase(), SLEEP_HELPERS);
    while thread.wait == Some(Wait::Sleep) && frames.len() > 1 && is_helper(frames[0]) {
        frames.remove(0);
    }
    let is_glue = |frame: &Frame| mentions(method(frame), GLUE) || ["run", "call"].contains(&method(frame));
    frames.into_iter().enumerate().filter(|(index, frame)| *index == 0 || !is_glue(frame)).map(|(_, it)| it).collect()
}

pub fn need(thread: &Thread) -> Need {
    let inner = || thread.stack.iter().take_while(|frame| !is_users(frame));
    let is_in = |parts| inner().any(|frame| frame.is_library && mentions(&frame.function, parts));
    let borrowers =
        inner().filter(|frame| frame.is_dependency).chain(thread.stack.iter().find(|frame| is_users(frame)));
    let borrows = borrowers.map(method).any(|name| BORROWS.split('|').any(|start| name.starts_with(start)));
    match &thread.wait {
        _ if thread.state != State::Sleeping && !matches!(thread.wait, Some(Wait::Sleep | Wait::Lock { .. })) => {
            Need::Nothing
        }
        Some(Wait::Lock { .. }) if is_in("FutureTask.get") => Need::Result,
        Some(Wait::Socket(socket)) if socket.state == SocketState::Listening => Need::Work,
        Some(Wait::Socket(socket)) if socket.is_inbound && !is_in(".write") => Need::Work,
        Some(Wait::Pipe { fd: 0, .. }) => Need::Work,
        Some(Wait::Lock { .. } | Wait::Mutex { .. } | Wait::FileLock { .. } | Wait::Fifo { .. }) => Need::Resource,
        _ if is_in("ProcessImpl.waitFor|UNIXProcess.waitFor") => Need::Child,
        _ if borrows || is_in(WAITS_FOR_ROOM) => Need::Resource,
        Some(Wait::Sleep) => Need::Time,
        _ if is_in(WAITS_FOR_RESULT) => Need::Result,
        _ if is_in(WAITS_FOR_WORK) => Need::Work,
        Some(Wait::Socket(_) | Wait::Pipe { .. } | Wait::File { .. }) => Need::Resource,
        // A read with a time limit waits in poll, and a virtual thread's read is parked.
        _ if is_in("SocketImpl.|SocketInputStream.|SocketOutputStream.|SocketChannelImpl.|SocketAdaptor") => {
            Need::Resource
        }
        Some(Wait::Events { .. }) => Need::Work,
        _ => Need::Condition,
    }
}

/// `is_server` says that the process listens for clients.
pub fn suspicion(thread: &Thread, is_server: bool) -> Suspicion {
    if thread.is_idle || thread.state == State::Exited {
        return Suspicion::Bystander;
    }
    if thread.state == State::Spinning {
        return Suspicion::Spinning;
    }
    let frames = telling_frames(thread);
    let is_main = thread.name == MAIN_THREAD;
    let is_in_dependency = thread.stack.iter().any(|frame| frame.is_dependency);
    let is_deep = frames.len() + usize::from(is_in_dependency) > 1 && !frames.is_empty();
    let is_expected = has(thread, EXPECTS_AN_ANSWER);
    let is_polling = frames.iter().take(2).any(|frame| mentions(&method(frame).to_lowercase(), POLLS));
    let is_on_lock = matches!(thread.wait, Some(Wait::Lock { .. } | Wait::Pipe { is_writing: true, .. }));
    match need(thread) {
        Need::Nothing => Suspicion::Bystander,
        // A library's own thread may read a stream of events from its server for ever.
        Need::Resource if frames.is_empty() && !is_main && !is_expected && !is_on_lock => Suspicion::Slight,
        Need::Resource => Suspicion::Starved,
        Need::Child => Suspicion::Interrupted,
        _ if is_expected && !frames.is_empty() => Suspicion::Interrupted,
        Need::Result if is_main && has(thread, "FutureTask.get|Future.get|Future.join") => Suspicion::Interrupted,
        // A server's main thread often does no more than keep the JVM alive.
        Need::Result | Need::Condition if is_main && is_server && !is_deep => Suspicion::Slight,
        _ if is_main && is_server && !is_deep => Suspicion::Bystander,
        Need::Result | Need::Condition if is_main && !frames.is_empty() => Suspicion::Interrupted,
        Need::Time | Need::Work if is_main && is_deep => Suspicion::Interrupted,
        _ if is_main => Suspicion::Slight,
        Need::Result if is_deep || is_in_task(thread) && !frames.is_empty() => Suspicion::Interrupted,
        Need::Result if !thread.is_timed => Suspicion::Slight,
        _ if frames.is_empty() => Suspicion::Bystander,
        Need::Condition if is_deep && !thread.is_timed => Suspicion::Interrupted,
        Need::Time | Need::Condition if is_polling => Suspicion::Interrupted,
        Need::Condition if is_deep || !thread.is_timed => Suspicion::Slight,
        Need::Time | Need::Work if is_deep => Suspicion::Slight,
        Need::Time | Need::Work | Need::Condition | Need::Result => Suspicion::Bystander,
    }
}
