// Requests queue on a monitor whose holder reads, with no timeout, from a server that never answers.
import java.net.*;
import java.util.concurrent.*;

public class Convoy {
    static class TokenCache {
        synchronized void refresh(Socket auth, CountDownLatch held) throws Exception {
            held.countDown();
            auth.getInputStream().read();
        }

        synchronized void get() {}
    }

    public static void main(String[] args) throws Exception {
        ServerSocket silent = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Socket auth = new Socket(silent.getInetAddress(), silent.getLocalPort()), accepted = silent.accept();
        TokenCache cache = new TokenCache();
        CountDownLatch held = new CountDownLatch(1);
        new Thread(new FutureTask<>(() -> { cache.refresh(auth, held); return accepted; }), "token-refresh").start();
        held.await();
        ExecutorService requests = Executors.newFixedThreadPool(20);
        for (int i = 0; i < 20; i++) requests.submit(() -> cache.get());
        System.out.println("ready");
    }
}
