// A healthy JVM whose shutdown hook drains until the file "done" exists.
import java.io.File;
import java.util.concurrent.locks.LockSupport;

public class Drain {
    static void drain() {
        System.out.println("draining");
        while (!new File("done").exists()) {
            LockSupport.parkNanos(50_000_000);
        }
        System.out.println("drained");
    }

    public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(Drain::drain, "drain-hook"));
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
