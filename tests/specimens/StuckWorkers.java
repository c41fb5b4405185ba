// A web server whose two workers both come to wait for a connection that a leak never gives back.
// It answers its first few requests on port 8080, and then no more. It still exits at once on SIGTERM.
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;

public class StuckWorkers {
    static final Semaphore connections = new Semaphore(8);

    static void borrowConnection() {
        connections.acquireUninterruptibly();
    }

    public static void main(String[] args) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/healthz", exchange -> {
            borrowConnection();
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(2));
        server.start();
    }
}
