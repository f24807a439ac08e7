/* skua-subnet: SA queries, SMPs and discovery from the command line. */
#include "utils/subnet/tool.h"

#include <argp.h>
#include <err.h>
#include <skua.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_MS = 5000, DEFAULT_RESWEEP_S = 60, DAY_S = 24 * 60 * 60 };

enum {
    KEY_SA_LID = 256,
    KEY_DOT,
    KEY_PKEY,
    KEY_SLID,
    KEY_SERVICE_ID,
    KEY_M_KEY,
    KEY_SET,
    KEY_RAW,
    KEY_RESWEEP,
    KEY_USER_RMPP,
};

#define TAKES(key) (1U << ((key) - KEY_SA_LID))

static const struct command {
    const char *name;
    void (*run)(const struct arguments *arguments);
    size_t least, most; /* Operands. */
    unsigned options;
} commands[] = {
    { "path", run_path, 1, 1, TAKES(KEY_PKEY) | TAKES(KEY_SLID) | TAKES(KEY_SERVICE_ID) },
    { "resolve", run_resolve, 1, 1, 0 },
    { "guids", run_guids, 1, 1, 0 },
    { "nodes", run_nodes, 0, 1, 0 },
    { "ports", run_ports, 0, 2, 0 },
    { "sa", run_sa, 0, 0, 0 },
    { "smp", run_smp, 2, 3, TAKES(KEY_SET) | TAKES(KEY_RAW) },
    { "discover", run_discover, 0, 0, TAKES(KEY_DOT) },
    { "serve", run_serve, 0, 0, TAKES(KEY_RESWEEP) | TAKES(KEY_USER_RMPP) },
};

static const char usage[] = "path ADDRESS\nresolve ADDRESS\nguids ADDRESS\nnodes [ADDRESS]\n"
                            "ports [ADDRESS [PORT]]\nsa\nsmp ATTRIBUTE LID|ROUTE [MODIFIER]\n"
                            "discover\nserve";

static const char about[] =
    "Queries an InfiniBand subnet.\v"
    "  path      the SL, MTU, rate, P_Key and packet lifetime for a peer\n"
    "  resolve   a port's GUIDs and range of LIDs\n"
    "  guids     a port's GUID and alias GUIDs\n"
    "  nodes     the SA's node records\n"
    "  ports     the SA's port records\n"
    "  sa        the SA's ClassPortInfo\n"
    "  smp       one attribute, straight from a node\n"
    "  discover  every node and link, by directed route\n"
    "  serve     answer node, port and GUID queries where no SA is running\n\n"
    "An ADDRESS is a LID (12, 0xc), a GUID (0x0002c90300001234, 0002:c903:0000:1234) or a GID "
    "(fe80::2:c903:0:1234). A ROUTE is like 0,1,5; 0 is the local port. An ATTRIBUTE is nodedesc, "
    "nodeinfo, portinfo, switchinfo, guidinfo, pkeys, sminfo or a number. Its MODIFIER is a port "
    "for portinfo, and a block for guidinfo and pkeys.";

static const struct argp_option options[] = {
    { "json", 'j', nullptr, 0, "Print JSON", 0 },
    { "device", 'C', "NAME", 0, "Use this device (the first with an active port)", 0 },
    { "port", 'P', "NUMBER", 0, "Use this port of it", 0 },
    { "timeout", 't', "MS", 0, "Retry each query for this long (5000)", 0 },
    { "sa-lid", KEY_SA_LID, "LID", 0, "Ask the SA there, not at the master SM", 0 },
    { "m-key", KEY_M_KEY, "KEY", 0, "Put this M_Key in SMPs", 0 },
    { "pkey", KEY_PKEY, "PKEY", 0, "path: in this partition", 1 },
    { "slid", KEY_SLID, "LID", 0, "path: from this one of the port's LIDs", 1 },
    { "service-id", KEY_SERVICE_ID, "ID", 0, "path: for this service", 1 },
    { "raw", KEY_RAW, nullptr, 0, "smp: print the attribute as 128 hex digits", 2 },
    { "set", KEY_SET, "HEX", 0, "smp: set the attribute to these 128 hex digits", 2 },
    { "dot", KEY_DOT, nullptr, 0, "discover: print a Graphviz graph", 3 },
    { "graphviz", 0, nullptr, OPTION_ALIAS, nullptr, 3 },
    { "resweep", KEY_RESWEEP, "SECONDS", 0, "serve: sweep again this often (60)", 4 },
    { "user-rmpp", KEY_USER_RMPP, nullptr, 0, "serve: segment tables without the kernel", 4 },
    {},
};

static struct arguments arguments = {
    .opts = { .size = sizeof arguments.opts,
              .timeout = DEFAULT_TIMEOUT_MS * MSEC,
              .private_cache = true },
    .resweep = DEFAULT_RESWEEP_S * SEC,
};
static const struct command *command;
static skua_subnet *handle;

void check(skua_subnet_err err)
{
    if (err)
        errx(err == SKUA_SUBNET_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE, "%s",
             skua_subnet_last_error());
}

static void close_handle(void)
{
    skua_subnet_close(handle);
}

skua_subnet *subnet(void)
{
    if (!handle) {
        check(skua_subnet_open(&arguments.opts, &handle));
        atexit(close_handle);
    }
    return handle;
}

static void take_operand(const struct argp_state *state, const char *text)
{
    if (command && state->arg_num > command->most)
        argp_error(state, "too many operands for %s", command->name);
    else if (command)
        arguments.operands[state->arg_num - 1] = text;
    for (size_t i = 0; !command && i < COUNT_OF(commands); i++)
        if (!strcmp(text, commands[i].name))
            command = &commands[i];
    if (!command)
        argp_error(state, "unknown command '%s'", text);
}

static void check_whole(const struct argp_state *state, unsigned given)
{
    if (state->arg_num <= command->least)
        argp_error(state, "too few operands for %s", command->name);
    given &= ~(command->options | TAKES(KEY_SA_LID) | TAKES(KEY_M_KEY));
    for (const struct argp_option *option = options; option->name; option++)
        if (option->key >= KEY_SA_LID && given & TAKES(option->key))
            argp_error(state, "%s does not take --%s", command->name, option->name);
    if (arguments.json && (arguments.dot || command->run == run_serve))
        argp_error(state, "%s does not go with --json", arguments.dot ? "--dot" : "serve");
}

static error_t take_option(int key, const char *text)
{
    switch (key) {
    case 'j':
        arguments.json = true;
        break;
    case 'C':
        arguments.opts.device = text;
        break;
    case 'P':
        arguments.opts.port = (unsigned)parse_number("port", text, 0, UINT8_MAX - 1);
        break;
    case 't':
        arguments.opts.timeout = parse_number("timeout", text, 1, DAY_S * 1000) * MSEC;
        break;
    case KEY_SA_LID:
        arguments.opts.sa_lid = parse_lid(text);
        break;
    case KEY_M_KEY:
        arguments.opts.m_key = parse_number("M_Key", text, 0, UINT64_MAX);
        break;
    case KEY_PKEY:
        arguments.path.pkey = (uint16_t)parse_number("P_Key", text, 1, UINT16_MAX);
        break;
    case KEY_SLID:
        arguments.path.slid = parse_lid(text);
        break;
    case KEY_SERVICE_ID:
        arguments.path.service_id = parse_number("service ID", text, 1, UINT64_MAX);
        break;
    case KEY_RAW:
        arguments.raw = true;
        break;
    case KEY_SET:
        arguments.set = text;
        break;
    case KEY_DOT:
        arguments.dot = true;
        break;
    case KEY_RESWEEP:
        arguments.resweep = parse_number("number of seconds", text, 1, DAY_S) * SEC;
        break;
    case KEY_USER_RMPP:
        arguments.user_rmpp = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    static unsigned given;
    if (key >= KEY_SA_LID && key <= KEY_USER_RMPP)
        given |= TAKES(key);
    if (key == ARGP_KEY_ARG)
        take_operand(state, text);
    else if (key == ARGP_KEY_NO_ARGS)
        argp_usage(state);
    else if (key == ARGP_KEY_END)
        check_whole(state, given);
    else
        return take_option(key, text);
    return 0;
}

const char *argp_program_version = "skua-subnet " SKUA_VERSION;

int main(int argc, char **argv)
{
    argp_err_exit_status = EXIT_USAGE;
    argp_parse(
        &(struct argp){ .options = options, .parser = parse, .args_doc = usage, .doc = about },
        argc, argv, 0, nullptr, nullptr);
    command->run(&arguments);
    if (fflush(stdout) || ferror(stdout))
        err(EXIT_FAILURE, "cannot write the output");
    return EXIT_SUCCESS;
}
