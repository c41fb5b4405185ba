//! What a Java stack says: whose code each frame is, and whether the thread only waits for work.

use super::dump::{Call, JavaThread, Status};
use crate::diagnose::{Frame, MAIN_THREAD};

pub const MAX_FRAMES: usize = 64;
/// This many of a deeper stack's outermost frames are kept, since they say what the thread is for.
const OUTER_FRAMES: usize = 8;
/// So are this many of the program's own, which a framework may have buried.
const OWN_FRAMES: usize = 4;
/// The JDK, other languages' runtimes, and the frameworks that own a server's threads.
const LIBRARIES: &str = "java.|javax.|jakarta.|jdk.|sun.|com.sun.|kotlin.|kotlinx.|scala.|clojure.lang.|io.netty.|io.vertx.core.|\
    io.grpc.netty.shaded.|org.apache.tomcat.|org.eclipse.jetty.|org.jboss.threads.|org.xnio.|akka.dispatch.";
/// Drivers, clients and frameworks. A dump does not say which jar a class is from.
const DEPENDENCIES: &str = "org.apache.|org.springframework.|org.hibernate.|org.postgresql.|org.mariadb.|com.mysql.|oracle.|\
    com.microsoft.|com.zaxxer.|com.mongodb.|com.rabbitmq.|redis.clients.|io.lettuce.|okhttp3.|okio.|io.grpc.|io.fabric8.|\
    com.google.|com.fasterxml.|com.amazonaws.|software.amazon.|ch.qos.|org.slf4j.|reactor.|io.reactivex.|org.flywaydb.|liquibase.|\
    io.micronaut.|io.quarkus.|io.smallrye.|io.undertow.|io.micrometer.|io.opentelemetry.|io.prometheus.|io.javaoperatorsdk.|\
    io.kubernetes.|io.vertx.|io.nats.|org.eclipse.|org.jboss.|org.glassfish.|org.quartz.|org.codehaus.|groovy.|akka.|\
    com.hazelcast.|com.datastax.|com.azure.|com.mchange.|com.lmax.|org.redisson.|org.jooq.|org.mybatis.|feign.|retrofit2.";
/// Where a worker waits for its next task.
const WAITS_FOR_WORK: &str = "ThreadPoolExecutor.getTask|ForkJoinPool.awaitWork|DelayScheduler.loop|TimerThread.mainLoop|\
    ReferenceQueue.remove|Reference.waitForReferencePendingList|Reference.tryHandlePending|\
    ProcessHandleImpl.waitForProcessExit0|UNIXProcess.waitForProcessExit|VirtualThread.takeVirtualThreadListToUnblock|\
    Poller.pollerLoop|Poller.pollLoop|ServerImpl$Dispatcher.run|HttpClientImpl$SelectorManager.run|KeepAliveCache.run|\
    EventExecutor.takeTask|NioEventLoop.select|NioIoHandler.select|Native.epollWait|Native.epollBusyWait|\
    Worker.waitForNextTick|Runner.idleJobPoll|QueuedThreadPool.idleJobPoll|ReservedThread.reservedWait|\
    ManagedSelector.nioSelect|NioEndpoint$Poller.run|NioEndpoint.serverSocketAccept|\
    CoroutineScheduler$Worker.park|EnhancedQueueExecutor$PoolThreadNode.park";

fn is_library(call: &Call) -> bool {
    LIBRARIES.split('|').any(|package| call.method.starts_with(package))
}

fn is_dependency(call: &Call) -> bool {
    let is_in = |package| call.method.starts_with(package);
    // Most frames are the JDK's. Tomcat compiles the program's pages into a package of its own.
    !["java.", "jdk.", "org.apache.jsp."].into_iter().any(is_in) && DEPENDENCIES.split('|').any(is_in)
}

pub fn without_package(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

pub fn stack(thread: &JavaThread) -> Vec<Frame> {
    let frame = |call: &Call| {
        let (class, method) = call.method.rsplit_once('.').filter(|(class, _)| !class.contains("$$Lambda"))?;
        let function = format!("{}.{method}", without_package(class));
        let is_dependency = is_dependency(call);
        Some(Frame { function, file: call.file.clone(), line: call.line, is_library: is_library(call), is_dependency })
    };
    let mut stack: Vec<Frame> = thread.calls.iter().filter_map(frame).collect();
    if stack.len() > MAX_FRAMES {
        let middle = MAX_FRAMES - OUTER_FRAMES - OWN_FRAMES..stack.len() - OUTER_FRAMES;
        let is_own = |frame: &&Frame| !frame.is_library && !frame.is_dependency;
        let own = Vec::from_iter(stack[middle.clone()].iter().filter(is_own).take(OWN_FRAMES).cloned());
        stack.splice(middle, own);
    }
    stack
}

pub fn is_idle(thread: &JavaThread) -> bool {
    let mut inner = thread.calls.iter().take_while(|call| is_library(call));
    let wants_work = |call: &Call| WAITS_FOR_WORK.split('|').any(|method| call.method.ends_with(method));
    thread.calls.is_empty() || thread.status != Status::Blocked && thread.name != MAIN_THREAD && inner.any(wants_work)
}
