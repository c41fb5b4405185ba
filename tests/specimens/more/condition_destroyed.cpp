// main returns while a detached thread still waits on a static condition variable, whose destructor waits for it.
#include <condition_variable>
#include <cstdio>
#include <thread>

static std::mutex lock;
static std::condition_variable jobs, started;

__attribute__((noinline)) void wait_for_jobs() {
    std::unique_lock<std::mutex> held(lock);
    started.notify_one();
    for (;;) jobs.wait(held);
}

int main() {
    std::unique_lock<std::mutex> held(lock);
    std::thread(wait_for_jobs).detach();
    started.wait(held);
    std::puts("ready");
    std::fflush(stdout);
}
