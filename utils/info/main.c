/* skua-info: what Skua can use on this host, and why not the rest. */
#include "base/compiler.h"
#include "utils/info/report.h"
#include <argp.h>
#include <err.h>
#include <skua.h>
#include <stdlib.h>

enum { EXIT_TROUBLE = 2 };

const char *argp_program_version = "skua-info " SKUA_VERSION;

static error_t parse_option(int key, char *arg UNUSED, struct argp_state *state)
{
    if (key != 'j')
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

static const struct argp_option options[] = {
    { .name = "json", .key = 'j', .doc = "Print one JSON object instead of text" },
    { 0 },
};

static const struct argp command_line = {
    .options = options,
    .parser = parse_option,
    .doc = "Shows Skua's transports, adapters, limits and settings, and the processors that it may "
           "run on.\vThe exit status is 1 if no endpoint opens with the present settings.",
};

int main(int argc, char **argv)
{
    bool as_json = false;
    argp_err_exit_status = EXIT_TROUBLE;
    argp_parse(&command_line, argc, argv, 0, NULL, &as_json);

    json_t *report = report_gather();
    if (!report)
        errx(EXIT_TROUBLE, "out of memory");
    if (as_json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        report_print(report);
    }
    bool opens = json_is_true(json_object_get(json_object_get(report, "endpoint"), "usable"));
    json_decref(report);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_TROUBLE, "cannot write the report");
    return opens ? EXIT_SUCCESS : EXIT_FAILURE;
}
