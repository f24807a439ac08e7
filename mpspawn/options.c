#include "mpspawn/options.h"

#include "base/error.h"
#include "base/words.h"
#include "mpspawn/binding.h"
#include "mpspawn/memory.h"
#include <argp.h>
#include <skua.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

enum {
    OPTION_PER_HOST = 256,
    OPTION_MAP_BY,
    OPTION_BIND_TO,
    OPTION_REPORT_BINDINGS,
    OPTION_DIRECTORY,
    OPTION_STATS,
    OPTION_TIMEOUT,
    OPTION_SSH,
    OPTION_CONNECT_TIMEOUT,
    OPTION_SILENCE_TIMEOUT,
    OPTION_REMOTE_MPSPAWN,
};

enum { DEFAULT_CONNECT_TIMEOUT = 10, LONGEST_TIMEOUT = 100000000, LONGEST_WAIT = 86400 };

const char *argp_program_version = "mpspawn " SKUA_VERSION;

#define ALSO(other) { .name = (other), .flags = OPTION_ALIAS }

static const struct argp_option options[] = {
    { .doc = "Where ranks run:" },
    { "np", 'n', "N", .doc = "Start N ranks (default: one for each slot)" },
    { "host", 'H', "HOST[:SLOTS],...",
      .doc = "Use these hosts (default: this one, with one slot)" },
    ALSO("hosts"),
    { "hostfile", 'f', "FILE", .doc = "Use the hosts in an Open MPI or MPICH host file" },
    ALSO("machinefile"),
    { "ppn", OPTION_PER_HOST, "N", .doc = "Give every host N slots" },
    ALSO("npernode"),
    { "map-by", OPTION_MAP_BY, "UNIT",
      .doc = "Give consecutive ranks the next slot (default), the next node, or within a host the "
             "next core, l3, numa or package; may be given once for hosts and once for within" },
    { "bind-to", OPTION_BIND_TO, "UNIT",
      .doc = "Bind each rank to one hwthread, core, l3, numa or package, or to none (default: "
             "core or hwthread if there is one for each rank, otherwise none)" },
    { "report-bindings", OPTION_REPORT_BINDINGS, .doc = "Say where each rank runs" },

    { .doc = "What they get and give:" },
    { "export", 'x', "NAME[=VALUE]", .doc = "Set a variable, or pass on one that is kept back" },
    { "wdir", OPTION_DIRECTORY, "DIRECTORY", .doc = "Start there (default: where mpspawn is run)" },
    { "label", 'l', .doc = "Begin each line of output with its rank" },
    ALSO("tag-output"),
    { "stats", OPTION_STATS, .doc = "Print the sums of the ranks' counters at the end" },
    { "timeout", OPTION_TIMEOUT, "SECONDS", .doc = "End the job after so long, with status 124" },

    { .doc = "How other hosts are reached:" },
    { "ssh", OPTION_SSH, "COMMAND", .doc = "Use this in place of ssh, such as 'ssh -i key'" },
    { "connect-timeout", OPTION_CONNECT_TIMEOUT, "SECONDS",
      .doc = "Wait so long for a host to answer (default: 10)" },
    { "silence-timeout", OPTION_SILENCE_TIMEOUT, "SECONDS",
      .doc = "End the job once the network to a host has been down so long (default: 60)" },
    { "remote-mpspawn", OPTION_REMOTE_MPSPAWN, "PATH",
      .doc = "Where mpspawn is on them (default: where it is here)" },
    { .key = 'h', .flags = OPTION_HIDDEN },
    {},
};

static struct plan plan = { .connect_timeout = DEFAULT_CONNECT_TIMEOUT,
                            .silence_timeout = DEFAULT_SILENCE_TIMEOUT };
static struct hosts hosts;
static struct placement_rules rules;
static struct queue variables;
static bool has_host_list, has_host_file;
static const char *ssh = "ssh";

static bool set_number(int *number, const char *option, const char *text, int most)
{
    return read_int(text, 1, most, number) ||
           fail(false, "%s needs a number from 1 to %d, not '%s'", option, most, text);
}

static bool add_host_list(const char *list)
{
    has_host_list = true;
    char *copy = must(strdup(list));
    bool added = hosts_add_line(&hosts, copy);
    free(copy);
    return added || fail(false, "--host: %s", explanation());
}

static bool add_host_file(const char *path)
{
    has_host_file = true;
    return hosts_add_file(&hosts, path) || fail(false, "host file %s: %s", path, explanation());
}

static bool set_mapping(const char *name)
{
    bool by_host = strcmp(name, "node") == 0 || strcmp(name, "host") == 0;
    if (by_host || strcmp(name, "slot") == 0)
        rules.by_host = by_host;
    else if (binding_unit(name))
        plan.map_by = name;
    else
        return fail(false, "--map-by needs slot, node, core, l3, numa or package, not '%s'", name);
    return true;
}

static bool set_binding(const char *name)
{
    plan.bind_to = name;
    return binding_unit(name) ||
           fail(false, "--bind-to needs hwthread, core, l3, numa, package or none, not '%s'", name);
}

static bool add_variable(char *text)
{
    if (*text == '=' || (!strchr(text, '=') && !getenv(text)))
        return fail(false, "-x needs NAME=VALUE or a variable that is set, not '%s'", text);
    char *assignment = strchr(text, '=') ? text : format_text("%s=%s", text, getenv(text));
    queue_add(&variables, &assignment, sizeof assignment);
    return true;
}

/* The name by which the user came here is the likelier to be right on other hosts. */
static bool resolve_directory(void)
{
    const char *given = plan.directory;
    if (given ? *given == '/' : !plan.hosts_named)
        return true;
    char *here = get_current_dir_name();
    if (!here)
        return fail(false, "cannot name the current directory: %m; give --wdir a whole path");
    plan.directory = given ? format_text("%s/%s", here, given) : must(strdup(here));
    free(here);
    return true;
}

static bool resolve_remote_commands(void)
{
    static wordexp_t words;
    if (wordexp(ssh, &words, WRDE_NOCMD) != 0 || words.we_wordc == 0)
        return fail(false, "--ssh needs one plain command, not '%s'", ssh);
    plan.ssh = words.we_wordv;
    if (!plan.remote_mpspawn && !(plan.remote_mpspawn = realpath("/proc/self/exe", nullptr)))
        return fail(false, "cannot find where mpspawn is: %m; give --remote-mpspawn");
    return true;
}

static bool complete_plan(void)
{
    if (has_host_list && has_host_file)
        return fail(false, "give --host or --hostfile, not both");
    plan.hosts_named = has_host_list || has_host_file;
    if (!plan.hosts_named)
        hosts_add_own(&hosts);
    queue_add(&variables, &(char *){ nullptr }, sizeof(char *));
    plan.variables = (char **)variables.head;
    return place_ranks(&plan.placement, &hosts, &rules) && resolve_directory() &&
           (!plan.hosts_named || resolve_remote_commands());
}

static error_t insist(struct argp_state *state, bool valid)
{
    if (!valid)
        argp_error(state, "%s", explanation());
    return 0;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
    switch (key) {
    case 'n':
        return insist(state, set_number(&rules.size, "-n", arg, MAX_RANKS));
    case 'H':
        return insist(state, add_host_list(arg));
    case 'f':
        return insist(state, add_host_file(arg));
    case OPTION_PER_HOST:
        return insist(state, set_number(&rules.per_host, "--ppn", arg, MAX_RANKS));
    case OPTION_MAP_BY:
        return insist(state, set_mapping(arg));
    case OPTION_BIND_TO:
        return insist(state, set_binding(arg));
    case OPTION_REPORT_BINDINGS:
        plan.report_bindings = true;
        return 0;
    case 'x':
        return insist(state, add_variable(arg));
    case OPTION_DIRECTORY:
        plan.directory = arg;
        return 0;
    case 'l':
        plan.label = true;
        return 0;
    case OPTION_STATS:
        plan.stats = true;
        return 0;
    case OPTION_TIMEOUT:
        return insist(state, set_number(&plan.timeout, "--timeout", arg, LONGEST_TIMEOUT));
    case OPTION_SSH:
        ssh = arg;
        return 0;
    case OPTION_CONNECT_TIMEOUT:
        return insist(state,
                      set_number(&plan.connect_timeout, "--connect-timeout", arg, LONGEST_WAIT));
    case OPTION_SILENCE_TIMEOUT:
        return insist(state,
                      set_number(&plan.silence_timeout, "--silence-timeout", arg, LONGEST_WAIT));
    case OPTION_REMOTE_MPSPAWN:
        plan.remote_mpspawn = arg;
        return 0;
    case 'h':
        argp_state_help(state, state->out_stream, ARGP_HELP_STD_HELP);
        return 0;
    case ARGP_KEY_ARGS:
        plan.command = state->argv + state->next;
        return insist(state, complete_plan());
    case ARGP_KEY_NO_ARGS:
        return insist(state, fail(false, "no program given"));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct plan *options_parse(int argc, char **argv)
{
    static const struct argp command_line = {
        .options = options,
        .parser = parse_option,
        .args_doc = "PROGRAM [ARGUMENT...]",
        .doc = "Starts the ranks of a Skua or MPICH program, on this host or by ssh on others.\v"
               "The exit status is that of the first rank to fail, which also ends the others.",
    };
    argp_err_exit_status = EXIT_LAUNCHER;
    argp_parse(&command_line, argc, argv, ARGP_IN_ORDER | ARGP_LONG_ONLY, nullptr, nullptr);
    return &plan;
}
