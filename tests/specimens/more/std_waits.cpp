// main joins a thread that needs main's mutex, while a third waits on a condition variable.
#include <condition_variable>
#include <mutex>
#include <thread>

namespace store {
std::mutex table_lock, queue_lock;
std::condition_variable queue_filled;
volatile int steps;

__attribute__((noinline)) void compact(int level) {
    std::lock_guard<std::mutex> guard(table_lock);
    steps = level;
}

__attribute__((noinline)) void drain() {
    std::unique_lock<std::mutex> guard(queue_lock);
    queue_filled.wait(guard, [] { return steps < 0; });
}

__attribute__((noinline)) void close(std::thread &compactor) {
    compactor.join();
    steps = 0;
}
}

int main() {
    std::lock_guard<std::mutex> guard(store::table_lock);
    std::thread compactor(store::compact, 1), drainer(store::drain);
    store::close(compactor);
    drainer.join();
}
