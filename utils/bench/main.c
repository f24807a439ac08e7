/* skua-bench: the command line and the report. */
#include <argp.h>
#include <err.h>
#include <jansson.h>
#include <skua.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "utils/bench/native.h"
#include "utils/bench/plot.h"
#include "utils/bench/progress.h"

enum { MAX_SIZES = 1024, USAGE_ERROR = 2 };

struct metric {
    const char *heading, *unit;
    double (*of)(double nanoseconds, size_t size);
    int decimals;
    size_t last_size; /* By default. */
};

static double microseconds(double nanoseconds, UNUSED size_t size)
{
    return nanoseconds / 1e3;
}

static double per_second(double nanoseconds, UNUSED size_t size)
{
    return 1e9 / nanoseconds;
}

static double megabytes_per_second(double nanoseconds, size_t size)
{
    return (double)size * 1e3 / nanoseconds;
}

static const struct metric latency = { "Latency", "us", microseconds, 3, 4 * MIB },
                           rate = { "Rate", "messages/s", per_second, 0, 4 * KIB },
                           bandwidth = { "Bandwidth", "MB/s", megabytes_per_second, 2, 4 * MIB };

static const struct benchmark {
    const char *name;
    const struct test *test;
    const struct metric *metric;
    size_t max_size;
} benchmarks[] = {
    { "am-latency", &am_ping_pong, &latency, SKUA_AM_MAX_PAYLOAD },
    { "am-rate", &am_stream, &rate, SKUA_AM_MAX_PAYLOAD },
    { "am-bandwidth", &am_stream, &bandwidth, SKUA_AM_MAX_PAYLOAD },
    { "tag-latency", &tag_ping_pong, &latency, MAX_MESSAGE },
    { "tag-rate", &tag_stream, &rate, MAX_MESSAGE },
    { "tag-bandwidth", &tag_stream, &bandwidth, MAX_MESSAGE },
    { "put-latency", &put_ping_pong, &latency, MAX_MESSAGE },
    { "put-rate", &put_stream, &rate, MAX_MESSAGE },
    { "put-bandwidth", &put_stream, &bandwidth, MAX_MESSAGE },
    { "get-latency", &get_one, &latency, MAX_MESSAGE },
    { "get-rate", &get_stream, &rate, MAX_MESSAGE },
    { "get-bandwidth", &get_stream, &bandwidth, MAX_MESSAGE },
    { "atomic-latency", &atomic_one, &latency, MAX_MESSAGE },
    { "atomic-rate", &atomic_stream, &rate, MAX_MESSAGE },
};

struct sizes {
    size_t count, at[MAX_SIZES];
};

struct options {
    bool chosen[COUNT_OF(benchmarks)];
    struct sizes sizes;
    size_t milliseconds;
    bool json;
    const char *plot;
};

/* ---- The command line ---- */

/* Adds first, and its doubles up to last. Returns false if there is no room. */
static bool add_sizes(struct sizes *sizes, size_t first, size_t last)
{
    for (size_t size = first; size <= last; size = max_size(2 * size, 1)) {
        if (sizes->count == MAX_SIZES)
            return false;
        sizes->at[sizes->count++] = size;
    }
    return true;
}

static size_t parse_size(struct argp_state *state, const char *text)
{
    size_t size = 0;
    if (!parse_number(text, MAX_MESSAGE, &size))
        argp_error(state, "'%s' is not a size from 0 to 1Gi", text);
    return size;
}

static void parse_sizes(struct argp_state *state, const char *text, struct sizes *sizes)
{
    char *list = strdupa(text);
    for (char *range; (range = strsep(&list, ","));) {
        size_t first = parse_size(state, strsep(&range, ":"));
        size_t last = range ? parse_size(state, range) : first;
        if (last < first)
            argp_error(state, "the range %zu:%zu runs backwards", first, last);
        if (!add_sizes(sizes, first, last))
            argp_error(state, "more than %d sizes", MAX_SIZES);
    }
}

/* A word chooses the benchmarks that have it as their name, or as either half of it. */
static bool choose(struct options *options, const char *word)
{
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(benchmarks); i++) {
        const char *name = benchmarks[i].name;
        size_t dash = strcspn(name, "-");
        if (!strcmp(word, name) || !strcmp(word, name + dash + 1) ||
            (strlen(word) == dash && !strncmp(word, name, dash)))
            found = options->chosen[i] = true;
    }
    return found;
}

static void refuse_impossible(struct argp_state *state, const struct options *options)
{
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < options->sizes.count; i++)
        least = min_size(least, options->sizes.at[i]);
    for (size_t i = 0; i < COUNT_OF(benchmarks) && options->sizes.count; i++)
        if (options->chosen[i] && least > benchmarks[i].max_size)
            argp_error(state, "%s carries at most %zu bytes; choose the tag tests",
                       benchmarks[i].name, benchmarks[i].max_size);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case 's':
        parse_sizes(state, text, &options->sizes);
        return 0;
    case 't':
        if (!parse_number(text, MAX_MILLISECONDS, &options->milliseconds) || !options->milliseconds)
            argp_error(state, "'%s' is not a time from 1 to %d ms", text, MAX_MILLISECONDS);
        return 0;
    case 'j':
        options->json = true;
        return 0;
    case 'p':
        options->plot = text;
        return 0;
    case 'r':
        use_registered_memory = true;
        return 0;
    case ARGP_KEY_ARG:
        if (!choose(options, text))
            argp_error(state, "no test is called '%s'", text);
        return 0;
    case ARGP_KEY_NO_ARGS:
        memset(options->chosen, true, sizeof options->chosen);
        return 0;
    case ARGP_KEY_END:
        refuse_impossible(state, options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const char *argp_program_version = "skua-bench " SKUA_VERSION;

static const struct argp command_line = {
    .options =
        (const struct argp_option[]){
            { "sizes", 's', "LIST", .doc = "Sizes and doubling ranges, as in 8,700,20k,1Ki:4Mi" },
            { "time", 't', "MS", .doc = "Milliseconds for each measurement (default 30)" },
            { "json", 'j', .doc = "Print JSON in place of tables" },
            { "plot", 'p', "FILE",
              .doc = "Also draw the curves, as .svg, .png, .pdf, .txt or .gp" },
            { "registered", 'r', .doc = "Aim one-sided tests at registered memory, not allocated" },
            {},
        },
    .parser = parse_option,
    .args_doc = "[TEST...]",
    .doc = "Measures Skua between two ranks, beside what the machine allows with no library. "
           "Run it as `mpspawn -n 2 skua-bench`.\v"
           "A test is am, tag, put or get, then -latency, -rate or -bandwidth; or atomic-latency "
           "or atomic-rate. Half a name, such as am or latency, chooses all that share it. "
           "The default is all. Active messages leave out sizes above 64Ki, and atomics are "
           "always of 8 bytes.",
};

/* ---- The report ---- */

struct report {
    const char *transport;
    bool tables, json;
    json_t *results; /* nullptr on the rank that does not report. */
    struct progress progress;
};

static void report_heading(const struct report *report, const struct benchmark *benchmark)
{
    const struct metric *metric = benchmark->metric;
    char value[32], floor[32];
    snprintf(value, sizeof value, "%s (%s)", metric->heading, metric->unit);
    snprintf(floor, sizeof floor, "Floor (%s)", metric->unit);
    if (report->tables)
        printf("\n# Skua %s %s over %s\n%-10s%20s%20s%12s\n", SKUA_VERSION, benchmark->name,
               report->transport, "# Size", value, floor, "Line (ns)");
}

static void report_sample(struct report *report, const struct benchmark *benchmark, size_t size,
                          struct sample sample)
{
    const struct metric *metric = benchmark->metric;
    double value = metric->of(sample.time, size), floor = metric->of(sample.floor, size);
    if (report->tables) {
        printf("%-10zu%20.*f%20.*f%12.0f\n", size, metric->decimals, value, metric->decimals, floor,
               (sample.line_before + sample.line_after) / 2);
        fflush(stdout);
    }
    if (report->results) {
        json_t *result = json_pack("{ss sI ss sf sf sf sf s[ff]}", "test", benchmark->name, "size",
                                   (json_int_t)size, "unit", metric->unit, "value", value, "floor",
                                   floor, "ns", sample.time, "floor_ns", sample.floor, "line_ns",
                                   sample.line_before, sample.line_after);
        if (json_array_append_new(report->results, result))
            errx(EXIT_FAILURE, "cannot record a result");
        progress_step(&report->progress, clock_now(), stderr);
    }
}

static void report_finish(const struct report *report)
{
    if (report->json) {
        json_t *all = json_pack("{ss ss sO}", "version", SKUA_VERSION, "transport",
                                report->transport, "results", report->results);
        if (json_dumpf(all, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6)))
            errx(EXIT_FAILURE, "cannot write the results");
        json_decref(all);
        putchar('\n');
    }
    if (fflush(stdout) || ferror(stdout))
        errx(EXIT_FAILURE, "cannot write the results");
}

static struct sizes sizes_of(const struct benchmark *benchmark, struct sizes asked)
{
    if (benchmark->test->one_word)
        return (struct sizes){ 1, { sizeof(uint64_t) } };
    if (!asked.count)
        add_sizes(&asked, 1, benchmark->metric->last_size);
    struct sizes possible = {};
    for (size_t i = 0; i < asked.count; i++)
        if (asked.at[i] <= benchmark->max_size)
            possible.at[possible.count++] = asked.at[i];
    return possible;
}

static void run(struct team *team, const struct options *options, struct report *report)
{
    report->progress.start = clock_now();
    for (size_t i = 0; i < COUNT_OF(benchmarks); i++)
        if (options->chosen[i])
            report->progress.total += sizes_of(&benchmarks[i], options->sizes).count;
    for (size_t i = 0; i < COUNT_OF(benchmarks); i++) {
        if (!options->chosen[i])
            continue;
        const struct benchmark *benchmark = &benchmarks[i];
        const struct sizes sizes = sizes_of(benchmark, options->sizes);
        report_heading(report, benchmark);
        for (const size_t *size = sizes.at; size < sizes.at + sizes.count; size++)
            report_sample(report, benchmark, *size, measure(team, benchmark->test, *size));
    }
}

int main(int argc, char **argv)
{
    struct options options = { .milliseconds = DEFAULT_MILLISECONDS };
    argp_err_exit_status = USAGE_ERROR;
    argp_parse(&command_line, argc, argv, 0, nullptr, &options);

    struct team team = { .duration = options.milliseconds * MSEC };
    struct report report = { .transport = native_start(&team) };
    struct plot plot = {};
    if (team.rank == 0) {
        report.tables = !options.json;
        report.json = options.json;
        report.results = json_array();
        plot = options.plot ? plot_open(options.plot) : plot;
    }
    run(&team, &options, &report);
    report_finish(&report);
    if (plot.script)
        plot_finish(plot, report.transport, report.results);
    json_decref(report.results);
    native_finish();
    return EXIT_SUCCESS;
}
