// Every worker of a pool waits for a task that is queued behind it in the same pool.
import java.util.concurrent.*;

public class PoolStarved {
    static final ExecutorService POOL = Executors.newFixedThreadPool(4);
    static final CyclicBarrier ALL = new CyclicBarrier(4);

    static String renderPage() throws Exception {
        ALL.await();
        return POOL.submit(() -> "header").get();
    }

    public static void main(String[] args) throws Exception {
        Future<String> page = null;
        for (int i = 0; i < 4; i++) page = POOL.submit(PoolStarved::renderPage);
        System.out.println("ready");
        page.get();
    }
}
