/* An idle server whose pool shares one lock around accept, and whose epoll_wait would end with EINTR
   at any stop. Given "busy", the pool fights over a mutex instead, and never stops making progress. */
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static int listener;

static void *serve(void *is_busy) {
    for (;;) {
        pthread_mutex_lock(&turn);
        if (is_busy) usleep(1);
        else if (accept(listener, NULL, NULL) < 0) perror("accept");
        pthread_mutex_unlock(&turn);
        usleep(1);
    }
}

int main(int count, char **words) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct epoll_event event;
    pthread_t thread;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (count < 2 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) return 1;
    for (int i = 0; i < 32; i++) pthread_create(&thread, NULL, serve, strcmp(words[1], "busy") ? NULL : "");
    puts("ready");
    fflush(stdout);
    epoll_wait(epoll_create1(0), &event, 1, -1);
    perror("epoll_wait");
}
