// Hangs in the way that its argument names. Each prints "ready" an instant before it does.
import java.util.Timer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

public class Shapes {
    static class Queue {}
    static class Ledger {}

    static final Phaser BOTH = new Phaser(2);

    static class Schema {
        static { BOTH.arriveAndAwaitAdvance(); Codec.load(); }
        static void load() {}
    }

    static class Codec {
        static { BOTH.arriveAndAwaitAdvance(); Schema.load(); }
        static void load() {}
    }

    interface Work { void run() throws Exception; }

    static Thread thread(String name, Work work) {
        return new Thread(() -> {
            try { work.run(); } catch (Exception e) { throw new IllegalStateException(e); }
        }, name);
    }

    static void locks() {
        ReentrantLock accounts = new ReentrantLock();
        ReentrantReadWriteLock rates = new ReentrantReadWriteLock();
        thread("auditor", () -> { rates.writeLock().lock(); BOTH.arriveAndAwaitAdvance(); accounts.lock(); }).start();
        accounts.lock();
        BOTH.arriveAndAwaitAdvance();
        rates.readLock().lock();
    }

    static void relock() throws Exception {
        Queue queue = new Queue();
        Ledger ledger = new Ledger();
        synchronized (ledger) {
            synchronized (queue) {
                thread("producer", () -> { synchronized (queue) { queue.notify(); synchronized (ledger) {} } }).start();
                queue.wait();
            }
        }
    }

    static void join() throws Exception {
        Ledger ledger = new Ledger();
        synchronized (ledger) {
            Thread loader = thread("loader", () -> { synchronized (ledger) {} });
            thread("bystander", () -> new CountDownLatch(1).await()).start();
            loader.start();
            loader.join();
        }
    }

    static void classes() {
        thread("codec-loader", () -> Codec.load()).start();
        Schema.load();
    }

    static void hookExits() {
        Runtime.getRuntime().addShutdownHook(thread("cleanup-hook", () -> System.exit(2)));
        System.exit(1);
    }

    static void hookJoins() {
        Thread main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(thread("await-main", () -> main.join()));
        System.exit(1);
    }

    static void hookStuck() {
        Runtime.getRuntime().addShutdownHook(thread("drain-hook", () -> new CountDownLatch(1).await()));
        thread("late-worker", () -> new CountDownLatch(1).await()).start();
        System.exit(1);
    }

    static void returned() {
        new Timer("metrics-timer");
        Executors.newFixedThreadPool(1).submit(() -> {});
    }

    static void crowd() {
        java.util.concurrent.ExecutorService pool = Executors.newFixedThreadPool(2000);
        for (int i = 0; i < 2000; i++) {
            pool.submit(() -> {});
        }
        System.out.println("crowded");
        locks();
    }

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        switch (args[0]) {
            case "locks": locks(); break;
            case "relock": relock(); break;
            case "join": join(); break;
            case "classes": classes(); break;
            case "hook-exits": hookExits(); break;
            case "hook-joins": hookJoins(); break;
            case "hook-stuck": hookStuck(); break;
            case "returned": returned(); break;
            case "crowd": crowd(); break;
            default: throw new IllegalArgumentException(args[0]);
        }
    }
}
