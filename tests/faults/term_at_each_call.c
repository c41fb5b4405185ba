/* Runs its arguments again and again, and sends SIGTERM one system call later each time, until the
 * command's own child has been executed. Every run must end by that signal. Prints the number of runs. */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
    for (int instant = 0, after_exec = 0; count > 1; instant++) {
        pid_t top = fork(), pid;
        if (top == 0) ptrace(PTRACE_TRACEME, 0, 0, 0), execvp(words[1], words + 1), _exit(99);
        int status, stops = 0, has_executed = 0;
        waitpid(top, &status, 0);
        ptrace(PTRACE_SETOPTIONS, top, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC);
        for (pid = top; WIFSTOPPED(status) || pid != top; pid = waitpid(-1, &status, __WALL)) {
            if (!WIFSTOPPED(status)) continue;
            int number = WSTOPSIG(status), is_ours = (number & 0x7f) == SIGTRAP || number == SIGSTOP;
            has_executed |= stops <= instant && status >> 16 == PTRACE_EVENT_EXEC;
            if (stops++ == instant) kill(top, SIGTERM);
            ptrace(stops > instant ? PTRACE_CONT : PTRACE_SYSCALL, pid, 0, is_ours ? 0 : number);
        }
        if (WIFEXITED(status) ? WEXITSTATUS(status) != 128 + SIGTERM : WTERMSIG(status) != SIGTERM)
            return printf("instant %d: status %#x\n", instant, status), 1;
        if ((after_exec += has_executed) == 30) return printf("%d\n", instant), 0;
    }
    return 2;
}
