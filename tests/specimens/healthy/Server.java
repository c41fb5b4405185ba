// An idle server: pools, a timer, a consumer, a kept-alive client, and a main thread that joins.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.Timer;
import java.util.concurrent.*;

public class Server {
    static void consume(BlockingQueue<String> jobs) {
        try { while (true) jobs.take(); } catch (InterruptedException e) { System.out.println("interrupted"); }
    }

    public static void main(String[] args) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(8);
        pool.prestartAllCoreThreads();
        server.setExecutor(pool);
        server.start();
        Executors.newScheduledThreadPool(2).scheduleAtFixedRate(() -> {}, 1, 1, TimeUnit.HOURS);
        ForkJoinPool.commonPool().submit(() -> {}).get();
        new Timer("metrics");
        Socket client = new Socket(InetAddress.getLoopbackAddress(), server.getAddress().getPort());
        Thread consumer = new Thread(() -> consume(new LinkedBlockingQueue<>()), "consumer");
        consumer.start();
        System.out.println("ready");
        consumer.join();
        client.close();
    }
}
