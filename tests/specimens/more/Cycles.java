// Usage: Cycles SHAPE. A cycle of waits beside a main thread that works on, or a healthy program that looks like one.
import java.util.concurrent.FutureTask;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

public class Cycles {
    interface Work { void run() throws Exception; }

    static final Phaser BOTH = new Phaser(2);
    static final Object MONITOR = new Object();
    static final Lock FIRST = new ReentrantLock(), SECOND = new ReentrantLock();
    static final ReentrantReadWriteLock TABLE = new ReentrantReadWriteLock();

    static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try { work.run(); } catch (Exception e) { throw new IllegalStateException(e); }
        }, name);
        thread.start();
        return thread;
    }

    static void cross(Lock held, Work wanted) throws Exception {
        held.lock();
        BOTH.arriveAndAwaitAdvance();
        wanted.run();
    }

    static void contend() throws Exception {
        while (true) {
            synchronized (MONITOR) {
                FIRST.lock();
                Thread.sleep(1);
                FIRST.unlock();
            }
            FIRST.lock();
            Thread.sleep(1);
            FIRST.unlock();
        }
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "locks":
                start("left", () -> cross(FIRST, SECOND::lock));
                start("right", () -> cross(SECOND, FIRST::lock));
                break;
            case "mixed":
                start("left", () -> { synchronized (MONITOR) { cross(FIRST, TABLE.writeLock()::lock); } });
                start("right", () -> cross(TABLE.readLock(), () -> { synchronized (MONITOR) {} }));
                break;
            case "upgrade":
                start("left", () -> { TABLE.readLock().lock(); TABLE.writeLock().lock(); });
                break;
            case "join":
                start("left", () -> { FIRST.lock(); start("right", FIRST::lock).join(); });
                break;
            case "task":
                FutureTask<Object> task = new FutureTask<>(FIRST::lock, null);
                start("left", () -> { FIRST.lock(); start("right", task::run); task.get(); });
                break;
            case "timed":
                start("left", () -> cross(FIRST, () -> SECOND.tryLock(1, TimeUnit.HOURS)));
                start("right", () -> cross(SECOND, FIRST::lock));
                break;
            case "contended":
                for (int i = 0; i < 8; i++) start("worker-" + i, Cycles::contend);
                break;
            default: throw new IllegalArgumentException(args[0]);
        }
        System.out.println("ready");
        while (true) Thread.sleep(50);
    }
}
