// Usage: Virtual SHAPE. Hangs among virtual threads, for JDK 21 and later. Each prints "ready" an instant before it does.
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

public class Virtual {
    static final Phaser BOTH = new Phaser(2);
    static final Semaphore PERMITS = new Semaphore(0);

    static void transfer(Lock from, Lock to) {
        from.lock();
        BOTH.arriveAndAwaitAdvance();
        to.lock();
    }

    static void callBackend() { PERMITS.acquireUninterruptibly(); }

    static void handleRequest() { callBackend(); }

    static Object bystanderConsume() throws Exception { return new LinkedBlockingQueue<String>().take(); }

    // A virtual thread cannot leave its carrier within a class's initialiser, on any JDK.
    static class Settings {
        static { fetchSettings(); }
        static void fetchSettings() { new CompletableFuture<String>().completeAsync(() -> "", Thread::startVirtualThread).join(); }
        static void load() {}
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "1");
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < 20; i++) executor.submit(Virtual::bystanderConsume);
        executor.submit(() -> {}).get();
        switch (args[0]) {
            case "locks" -> {
                Lock savings = new ReentrantLock(), checking = new ReentrantLock();
                Thread.ofVirtual().name("debit").start(() -> transfer(savings, checking));
                Thread.ofVirtual().name("credit").start(() -> transfer(checking, savings));
            }
            case "permits" -> {
                for (int i = 0; i < 60; i++) executor.execute(Virtual::handleRequest);
            }
            case "initialiser" -> Thread.ofVirtual().name("loader").start(() -> Settings.load());
            default -> throw new IllegalArgumentException(args[0]);
        }
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
