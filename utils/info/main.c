/* skua-info: what Skua can use on this host, whether it works, and what running jobs wait for. */
#include "base/words.h"
#include "utils/info/report.h"
#include <argp.h>
#include <err.h>
#include <limits.h>
#include <skua.h>
#include <stdlib.h>

const char *argp_program_version = "skua-info " SKUA_VERSION;

struct options {
    bool json, check, pending;
    json_t *pids;
};

static void add_pid(struct argp_state *state, const char *word, json_t *pids)
{
    int pid = 0;
    if (!read_int(word, 1, INT_MAX, &pid))
        argp_error(state, "'%s' is not a process id", word);
    json_array_append_new(pids, json_integer(pid));
}

static error_t parse_option(int key, char *word, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case 'j':
        options->json = true;
        return 0;
    case 'c':
        options->check = true;
        return 0;
    case 'p':
        options->pending = true;
        return 0;
    case ARGP_KEY_ARG:
        add_pid(state, word, options->pids);
        return 0;
    case ARGP_KEY_END:
        if (options->check && options->pending)
            argp_error(state, "choose one of --check and --pending");
        if (json_array_size(options->pids) && !options->pending)
            argp_error(state, "process ids go with --pending");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp command_line = {
    .options =
        (const struct argp_option[]){
            { "check", 'c',
              .doc = "Send messages through every transport, and say how to mend what fails. Under "
                     "a launcher, also between the ranks" },
            { "pending", 'p',
              .doc = "Ask your running processes on this host, or those named, for their pending "
                     "sends, receives and peers" },
            { "json", 'j', .doc = "Print one JSON object instead of text" },
            {},
        },
    .parser = parse_option,
    .args_doc = "\n--check\n--pending [PID...]",
    .doc = "Shows Skua's transports, adapters, limits and settings, and the processors that it may "
           "run on.\vThe exit status is 1 if no endpoint opens with the present settings, a check "
           "fails, or there is no process to ask. It is 2 after bad usage.",
};

/* Prints and frees the report, and returns the exit status. */
static int show(json_t *report, void (*print)(json_t *report), bool as_json, bool is_good)
{
    if (!report)
        errx(EXIT_TROUBLE, "out of memory");
    if (as_json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print(report);
    }
    json_decref(report);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_TROUBLE, "cannot write the report");
    return is_good ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(const struct options *options)
{
    if (options->pending) {
        json_t *report = pending_gather(options->pids);
        return show(report, pending_print, options->json,
                    json_array_size(json_object_get(report, "processes")));
    }
    if (options->check) {
        json_t *report = check_gather();
        return show(report, check_print, options->json, is_usable(report));
    }
    json_t *report = report_gather();
    return show(report, report_print, options->json,
                is_usable(json_object_get(report, "endpoint")));
}

int main(int argc, char **argv)
{
    struct options options = { .pids = json_array() };
    argp_err_exit_status = EXIT_TROUBLE;
    argp_parse(&command_line, argc, argv, 0, nullptr, &options);
    int status = run(&options);
    json_decref(options.pids);
    return status;
}
