import java.io.File;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/** A healthy JVM that keeps its collector moving objects. Once a file called "exit" appears, it exits into a stuck hook. */
public class Churn {
    public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            while (new File("exit").exists()) LockSupport.park();
        }));
        if (args.length > 0) Thread.sleep(Long.MAX_VALUE);
        byte[][] kept = new byte[20_000][];
        Random random = new Random(1);
        for (int round = 0; !new File("exit").exists(); round++) {
            for (int i = 0; i < 10_000; i++) kept[random.nextInt(kept.length)] = new byte[random.nextInt(4000)];
            // A full collection also moves the old objects, which the watch reads.
            if (round % 10 == 0) System.gc();
            Thread.sleep(50);
        }
        System.exit(0);
    }
}
