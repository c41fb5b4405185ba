/* The parts of the benchmark that Python would be too slow or too noisy for.
 *
 *   helper start COMMAND [, COMMAND]...    median microseconds from spawn to exit, for each
 *   helper signal COMMAND [, COMMAND]...   the same from SIGUSR1 to its receipt; each runs `helper echo`
 *   helper orphans                         prints the microseconds that 10,000 orphans take to be reaped
 *   helper lines BYTES PER_WRITE           writes log lines of 100 bytes
 *   helper line BYTES                      writes one line
 *   helper drain                           reads stdin, and prints the number of bytes
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_COMMANDS = 8, ROUNDS = 2000, WARM_UP = 20, ORPHANS = 10000, LINE = 100, BLOCK = 65500 };

static double samples[MAX_COMMANDS][ROUNDS];
static char buffer[128 * 1024];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "helper: %s\n", what);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static pid_t spawn(char **command) {
    pid_t pid;
    require(posix_spawn(&pid, command[0], NULL, NULL, command, environ) == 0, "cannot start a command");
    return pid;
}

static double stamp(int fifo) {
    double at;
    require(read(fifo, &at, sizeof at) == sizeof at, "no time stamp came");
    return at;
}

static void race(int is_signal, char **words) {
    char **commands[MAX_COMMANDS] = {words};
    int count = 1, order[MAX_COMMANDS], fifo = open("fifo", O_RDWR | O_CLOEXEC), status;
    pid_t running[MAX_COMMANDS];
    for (; *words; words++)
        if (strcmp(*words, ",") == 0 && count < MAX_COMMANDS) *words = NULL, commands[count++] = words + 1;
    for (int i = 0; i < count; i++) {
        order[i] = i;
        if (is_signal) running[i] = spawn(commands[i]), stamp(fifo), usleep(200000);
    }
    for (int round = -WARM_UP; round < ROUNDS; round++)
        for (int turn = 0; turn < count; turn++) {
            /* Shuffled, so that none always follows the same rival. */
            int pick = turn + rand() % (count - turn), i = order[pick];
            order[pick] = order[turn], order[turn] = i;
            if (is_signal) usleep(300);
            double from = now(), to;
            if (is_signal) {
                kill(running[i], SIGUSR1);
                to = stamp(fifo);
            } else {
                waitpid(spawn(commands[i]), &status, 0);
                to = now();
                require(status == 0, "a command failed");
            }
            if (round >= 0) samples[i][round] = to - from;
        }
    for (int i = 0; i < count; i++) {
        if (is_signal) kill(running[i], SIGTERM), waitpid(running[i], NULL, 0);
        qsort(samples[i], ROUNDS, sizeof(double), ascending);
        printf("%.1f\n", samples[i][ROUNDS / 2]);
    }
}

static void echo(void) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1), sigprocmask(SIG_BLOCK, &set, NULL);
    for (int fifo = open("fifo", O_WRONLY), number;; sigwait(&set, &number)) {
        double at = now();
        require(write(fifo, &at, sizeof at) == sizeof at, "cannot write a time stamp");
    }
}

/* The orphans are already dead when the init gets them, so that forking is no part of the time. */
static void orphans(void) {
    struct { double from; pid_t pids[ORPHANS]; } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) {
        for (int i = 0; i < ORPHANS; i++) {
            pid_t pid = vfork();
            if (pid == 0) _exit(0);
            require(pid > 0, "cannot fork");
            shared->pids[i] = pid;
        }
        shared->from = now();
        _exit(0);
    }
    int status;
    require(wait(&status) > 0 && status == 0, "no orphans were made");
    while (kill(shared->pids[ORPHANS - 1], 0) == 0) usleep(100);
    double to = now();
    for (int i = 0; i < ORPHANS; i++)
        while (kill(shared->pids[i], 0) == 0) usleep(100), to = now();
    printf("%.1f\n", to - shared->from);
}

static void repeat(long total, long per_write) {
    for (long done = 0, at = 0; done < total; done += per_write, at = (at + per_write) % BLOCK)
        require(write(1, buffer + at, per_write) == per_write, "cannot write");
}

static void lines(long total, long per_write) {
    static const char *const records[] = {
        "INFO  AbstractOperator:%d - Reconciliation(timer) Kafka(kafka/my-cluster): reconciled",
        "INFO  ClusterOperator:%d - Triggering periodic reconciliation for namespace kafka",
        "WARN  KafkaRoller:%d - Will temporarily skip verifying pod my-cluster-kafka-0/0",
        "ERROR StrimziPodSetController:%d - Unable to reconcile: the object has been modified",
        "INFO  CrdOperator:%d - Status of KafkaConnect my-connect has been updated",
    };
    for (int i = 0; i < BLOCK / LINE; i++) {
        char text[200];
        int length = sprintf(text, "2025-05-12 09:%02d:%02d ", i / 60, i % 60);
        sprintf(text + length, records[i % 5], i);
        sprintf(buffer + i * LINE, "%-*.*s\n", LINE - 1, LINE - 1, text);
    }
    repeat(total, per_write);
}

static void drain(void) {
    long total = 0;
    for (long length; (length = read(0, buffer, sizeof buffer)) > 0;) total += length;
    printf("%ld\n", total);
}

int main(int count, char **words) {
    const char *job = count > 1 ? words[1] : "";
    if (strcmp(job, "start") == 0 || strcmp(job, "signal") == 0) race(strcmp(job, "signal") == 0, words + 2);
    else if (strcmp(job, "echo") == 0) echo();
    else if (strcmp(job, "orphans") == 0) orphans();
    else if (strcmp(job, "lines") == 0 && count == 4) lines(atol(words[2]), atol(words[3]));
    else if (strcmp(job, "line") == 0 && count == 3) memset(buffer, 'x', BLOCK), repeat(atol(words[2]), BLOCK);
    else if (strcmp(job, "drain") == 0) drain();
    else require(0, "unknown job");
}
