/* Spawns a shell in a process group of its own, so that a timeout ends its children too. */
#include "store/archive/objects/shell_command.h"

#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEADLINE_S 20
#define OUTPUT_MAX (64 * KIB)
#define POLL_INTERVAL_MS 10

/* Returns 0 or an errno. The child inherits no descriptor, signal mask or ignored signal. */
static int spawn_shell(char *line, int output, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    int status = posix_spawn(child, "/bin/sh", &files, &attributes,
                             (char *[]){"sh", "-c", line, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return status;
}

/* Takes what is in the pipe now. */
static bool collect(struct shell_command *command, int output)
{
    const size_t step = 4 * KIB;
    ssize_t count;
    while ((count = read(output, buf_reserve(&command->output, step), step)) > 0) {
        command->output.len += (size_t)count;
        if (command->output.len > OUTPUT_MAX)
            return fail(&command->failure, "it prints more than %zu bytes", OUTPUT_MAX);
    }
    return true;
}

/* The shell's exit ends the wait, and not the pipe's end: a helper that it leaves may keep that. */
static bool await_exit(struct shell_command *command, pid_t child, int output, int *status)
{
    for (uint64_t deadline = steady_ms() + DEADLINE_S * 1000ULL;;) {
        pid_t ended = waitpid(child, status, WNOHANG);
        if (ended < 0)
            return fail_errno(&command->failure, "cannot wait for it");
        bool ok = collect(command, output);
        if (ended)
            return ok;
        if (ok && (command->is_interrupted || steady_ms() > deadline))
            ok = fail(&command->failure, "it has not ended within %d seconds", DEADLINE_S);
        if (!ok) {
            kill(-child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
        poll(NULL, 0, POLL_INTERVAL_MS);
    }
}

static bool run_with_pipe(struct shell_command *command, const int ends[2])
{
    struct error *err = &command->failure;
    pid_t child;
    int status;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    errno = spawn_shell(command->line, ends[1], &child);
    if (errno)
        return fail_errno(err, "cannot start /bin/sh");
    if (!await_exit(command, child, ends[0], &status))
        return false;
    if (WIFSIGNALED(status))
        return fail(err, "it was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           fail(err, "its exit code is %d; run it by hand to see why", WEXITSTATUS(status));
}

void shell_command_run(struct shell_command *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        command->has_succeeded = fail_errno(&command->failure, "cannot make a pipe");
        return;
    }
    command->has_succeeded = run_with_pipe(command, ends);
    close(ends[0]);
    close(ends[1]);
}
