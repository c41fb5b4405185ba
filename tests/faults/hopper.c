/* Ignores SIGTERM, and leaves a descendant that moves to a new process and session without pause. */
#include <signal.h>
#include <unistd.h>

int main(void) {
    signal(SIGTERM, SIG_IGN);
    if (fork() > 0) pause();
    for (;; setsid())
        if (fork() > 0) _exit(0);
}
