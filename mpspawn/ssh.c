#include "mpspawn/ssh.h"

#include "base/error.h"
#include "mpspawn/memory.h"
#include "mpspawn/options.h"
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_word(struct queue *words, const char *word)
{
    queue_add(words, &word, sizeof word);
}

/* The one text that a shell on the other host reads. Such quoting suits csh too. */
static char *remote_command(const char *mpspawn)
{
    char *text;
    size_t length;
    FILE *stream = must(open_memstream(&text, &length));
    fputs("exec '", stream);
    for (; *mpspawn; mpspawn++)
        fprintf(stream, *mpspawn == '\'' ? "'\\%c'" : "%c", *mpspawn);
    fputs("' " SUPERVISE_OPTION, stream);
    fclose(stream);
    return must(text);
}

/* ssh keeps the first value of an option, so those of the user's own command win over these. */
static void add_openssh_options(struct queue *words, const struct plan *plan)
{
    static char connect_timeout[48], alive_interval[48];
    /* Our own clock runs out first. This one is for when we have been killed. */
    snprintf(connect_timeout, sizeof connect_timeout, "-oConnectTimeout=%d",
             plan->connect_timeout + 1);
    /* It gives up one interval after its third question. */
    snprintf(alive_interval, sizeof alive_interval, "-oServerAliveInterval=%d",
             (plan->silence_timeout + 3) / 4);
    static const char *const options[] = { "-oRequestTTY=no", "-oBatchMode=yes",
                                           "-oForwardX11=no", connect_timeout,
                                           alive_interval,    "-oServerAliveCountMax=3" };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        add_word(words, options[i]);
}

/* In a session of its own, ssh is out of reach of Ctrl-C and can carry the job's last words. */
static pid_t spawn(char **command, int channel_fd, int error_fd, const sigset_t *signal_mask)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, signal_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    int error = posix_spawnp(&pid, command[0], &actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error ? fail(0, "cannot run %s: %s", command[0], strerror(error)) : pid;
}

pid_t ssh_start(const struct plan *plan, const struct host *host, int channel_fd, int error_fd,
                const sigset_t *signal_mask)
{
    char port[16];
    snprintf(port, sizeof port, "%d", host->port);
    struct queue words = {};
    add_word(&words, plan->ssh[0]);
    for (char **word = plan->ssh + 1; *word; word++)
        add_word(&words, *word);
    if (strcmp(basename(plan->ssh[0]), "ssh") == 0)
        add_openssh_options(&words, plan);
    if (*host->user) {
        add_word(&words, "-l");
        add_word(&words, host->user);
    }
    if (host->port) {
        add_word(&words, "-p");
        add_word(&words, port);
    }
    char *command = remote_command(plan->remote_mpspawn);
    add_word(&words, host->name);
    add_word(&words, command);
    add_word(&words, nullptr);
    pid_t pid = spawn((char **)words.head, channel_fd, error_fd, signal_mask);
    free(command);
    queue_free(&words);
    return pid;
}
