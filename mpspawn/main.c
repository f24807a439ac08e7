/* mpspawn: starts the ranks of a job on this host. */
#include "base/error.h"
#include "job/pmi_wire.h"
#include "mpspawn/front.h"
#include <argp.h>
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

enum { OPTION_BIND_TO = 256, OWN_DESCRIPTORS = 32 };

const char *argp_program_version = "mpspawn " SKUA_VERSION;

static const struct argp_option options[] = {
    { .name = "np", .key = 'n', .arg = "N", .doc = "Start N ranks (default: 1)" },
    { .name = "bind-to",
      .key = OPTION_BIND_TO,
      .arg = "UNIT",
      .doc = "Bind each rank to one hwthread, core, l3, numa or package, or to none (default: "
             "core or hwthread if there is one for each rank, otherwise none)" },
    { 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
    struct plan *plan = state->input;
    switch (key) {
    case 'n':
        if (!pmi_number(arg, 1, MAX_RANKS, &plan->size))
            argp_error(state, "-n needs a number from 1 to %d, not '%s'", MAX_RANKS, arg);
        return 0;
    case OPTION_BIND_TO:
        if (!binding_choose(&plan->binding, arg))
            argp_error(state, "%s", explanation());
        return 0;
    case ARGP_KEY_ARGS:
        plan->command = state->argv + state->next;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no program given");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp command_line = {
    .options = options,
    .parser = parse_option,
    .args_doc = "PROGRAM [ARGUMENT...]",
    .doc = "Starts the ranks of a Skua or MPICH program on this host.\v"
           "The exit status is that of the first rank to fail, which also ends the others.",
};

/* Otherwise one of our sockets could become a rank's standard output. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

/* We hold one socket for each rank. */
static void raise_file_limit(struct plan *plan)
{
    getrlimit(RLIMIT_NOFILE, &plan->file_limit);
    rlim_t most = plan->file_limit.rlim_max;
    if (most < (rlim_t)plan->size + OWN_DESCRIPTORS)
        errx(EXIT_LAUNCHER, "%d ranks need %d open files, but ulimit -Hn allows %ju", plan->size,
             plan->size + OWN_DESCRIPTORS, (uintmax_t)most);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
}

int main(int argc, char **argv)
{
    static struct plan plan = { .size = 1 };
    argp_err_exit_status = EXIT_LAUNCHER;
    argp_parse(&command_line, argc, argv, ARGP_IN_ORDER | ARGP_LONG_ONLY, NULL, &plan);
    fill_standard_descriptors();
    raise_file_limit(&plan);
    if (!binding_prepare(&plan.binding, plan.size))
        errx(EXIT_LAUNCHER, "%s", explanation());
    return front_run(&plan);
}
