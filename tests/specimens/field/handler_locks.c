/* The SIGTERM handler logs, and so takes the mutex that the code it interrupted holds. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void log_line(const char *line, int seconds) {
    pthread_mutex_lock(&log_lock);
    puts(line);
    fflush(stdout);
    sleep(seconds);
    pthread_mutex_unlock(&log_lock);
}

static void on_sigterm(int number) {
    log_line("stopping", 0);
    _exit(128 + number);
}

int main(void) {
    signal(SIGTERM, on_sigterm);
    log_line("ready", 1000);
}
