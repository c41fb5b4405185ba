// Usage: Services SHAPE. A server that hangs in the way that its argument names, among idle bystanders.
// Each prints "ready" an instant before it does. "healthy" has the bystanders alone.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

public class Services {
    interface Work { void run() throws Exception; }

    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    static final Semaphore CONNECTIONS = new Semaphore(1);
    static final ReentrantLock LEDGER = new ReentrantLock();
    static final ReadWriteLock ROUTES = new ReentrantReadWriteLock();
    static final BlockingQueue<String> AUDIT = new ArrayBlockingQueue<>(1);
    static final CountDownLatch HELD = new CountDownLatch(1);
    static final Object ACKS = new Object();
    static ServerSocket silent;

    static Runnable unchecked(Work work) {
        return () -> {
            try { work.run(); } catch (Exception e) { throw new IllegalStateException(e); }
        };
    }

    static Thread start(String name, Work work) {
        Thread thread = new Thread(unchecked(work), name);
        thread.start();
        return thread;
    }

    static ExecutorService pool(String name, int size) {
        int[] count = {0};
        return Executors.newFixedThreadPool(size, task -> new Thread(task, name + "-" + ++count[0]));
    }

    static void submit(ExecutorService pool, int times, Work work) {
        for (int i = 0; i < times; i++) pool.submit(unchecked(work));
    }

    static void sleepQuietly(long millis) {
        try { Thread.sleep(millis); } catch (InterruptedException e) { throw new IllegalStateException(e); }
    }

    static void bystanderBeat() { while (true) sleepQuietly(1000); }

    static void bystanderConsume() throws Exception { new LinkedBlockingQueue<String>().take(); }

    static void bystanders() throws Exception {
        HttpServer.create(new InetSocketAddress(LOOPBACK, 0), 0).start();
        start("bystander-heartbeat", Services::bystanderBeat);
        start("bystander-admin", () -> new ServerSocket(0, 1, LOOPBACK).accept());
        submit(pool("bystander-consumer", 6), 6, Services::bystanderConsume);
        submit(pool("bystander-poller", 2), 2, Services::bystanderBeat);
        submit(pool("bystander-pool", 4), 4, () -> {});
        new Timer("bystander-timer").schedule(new TimerTask() { public void run() {} }, 3_600_000);
    }

    static void readReply() throws Exception {
        new Socket(LOOPBACK, silent.getLocalPort()).getInputStream().read();
    }

    static void borrowConnection() throws Exception { CONNECTIONS.acquire(); }

    static void listOrders() throws Exception { borrowConnection(); }

    static void exportReport() throws Exception {
        borrowConnection();
        HELD.countDown();
        while (true) sleepQuietly(500);
    }

    static void postEntry() { LEDGER.lock(); }

    static void scanRoutes() throws Exception {
        ROUTES.readLock().lock();
        HELD.countDown();
        readReply();
    }

    static void reloadRoutes() { ROUTES.writeLock().lock(); }

    static void recordAudit() throws Exception { while (true) AUDIT.put("entry"); }

    static void awaitAck() throws Exception { synchronized (ACKS) { ACKS.wait(); } }

    static void publishBatch() throws Exception { awaitAck(); }

    static void connectWithRetry() { while (true) sleepQuietly(500); }

    static void migrateSchema() { while (true) sleepQuietly(500); }

    static void renderThumbnail() throws Exception { new ProcessBuilder("yes").start().waitFor(); }

    static void lookUpPrice() throws Exception { new CompletableFuture<String>().get(); }

    static void uploadBacklog() { while (true) sleepQuietly(500); }

    static void closeUploader(ExecutorService uploader) throws Exception {
        uploader.shutdown();
        uploader.awaitTermination(1, TimeUnit.DAYS);
    }

    public static void main(String[] args) throws Exception {
        bystanders();
        silent = new ServerSocket(0, 50, LOOPBACK);
        ExecutorService requests = pool("request", 12);
        System.out.println("ready");
        switch (args[0]) {
            case "healthy": break;
            case "returned": return;
            case "leak":
                submit(requests, 1, Services::exportReport);
                HELD.await();
                submit(requests, 20, Services::listOrders);
                break;
            case "abandoned":
                start("importer", Services::postEntry).join();
                submit(requests, 3, Services::postEntry);
                break;
            case "readers":
                start("route-scanner", Services::scanRoutes);
                HELD.await();
                start("route-reloader", Services::reloadRoutes);
                break;
            case "queue": submit(requests, 12, Services::recordAudit); return;
            case "backlog": submit(pool("mailer", 1), 4, Services::uploadBacklog); break;
            case "notify": start("publisher", Services::publishBatch); break;
            case "retry": start("broker-link", Services::connectWithRetry); break;
            case "future": pool("migration", 1).submit(Services::migrateSchema).get(); break;
            case "child": submit(requests, 1, Services::renderThumbnail); break;
            case "periodic":
                Executors.newSingleThreadScheduledExecutor(task -> new Thread(task, "price-refresh"))
                    .scheduleAtFixedRate(unchecked(Services::lookUpPrice), 0, 1, TimeUnit.SECONDS);
                break;
            case "hook":
                ExecutorService uploader = pool("uploader", 1);
                uploader.execute(Services::uploadBacklog);
                Runtime.getRuntime().addShutdownHook(new Thread(unchecked(() -> closeUploader(uploader)), "closer"));
                System.exit(0);
                break;
            default: throw new IllegalArgumentException(args[0]);
        }
        new CountDownLatch(1).await();
    }
}
