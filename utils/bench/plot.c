#include "utils/bench/plot.h"

#include "base/compiler.h"
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct format {
    const char *suffix, *terminal;
} formats[] = {
    { ".svg", "svg size 900,1100 background 'white'" },
    { ".png", "pngcairo size 900,1100" },
    { ".pdf", "pdfcairo size 21cm,27cm" },
    { ".txt", "dumb size 100,75" },
    { ".gp", nullptr },
};

static const struct format *format_of(const char *path)
{
    const char *suffix = strrchr(path, '.');
    for (size_t i = 0; suffix && i < COUNT_OF(formats); i++)
        if (strcasecmp(suffix, formats[i].suffix) == 0)
            return &formats[i];
    errx(EXIT_FAILURE, "the name of a plot ends in .svg, .png, .pdf, .txt or .gp, unlike %s", path);
}

/* Returns the way to its input. It writes to a descriptor, and so never sees the user's file name.
 */
static int start_gnuplot(int picture, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        err(EXIT_FAILURE, "cannot make a pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, picture, STDOUT_FILENO);
    errno = posix_spawnp(pid, "gnuplot", &actions, nullptr,
                         (char *[]){ (char[]){ "gnuplot" }, nullptr }, environ);
    if (errno)
        err(EXIT_FAILURE, "cannot run gnuplot (install gnuplot-nox, or plot to a .gp file)");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    close(picture);
    return ends[1];
}

struct plot plot_open(const char *path)
{
    const char *terminal = format_of(path)->terminal;
    struct plot plot = {};
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    plot.script = fd < 0 ? nullptr : fdopen(terminal ? start_gnuplot(fd, &plot.gnuplot) : fd, "w");
    if (!plot.script)
        err(EXIT_FAILURE, "cannot write %s", path);
    if (terminal)
        fprintf(plot.script, "set terminal %s\n", terminal);
    return plot;
}

static const char *word_at(json_t *result, const char *key)
{
    return json_string_value(json_object_get(result, key));
}

static double number_at(json_t *result, const char *key)
{
    return json_number_value(json_object_get(result, key));
}

/* The member of an object, which starts as made by make. */
static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

/* By unit, then by test. Size 0 has no place on a logarithmic axis. */
static json_t *group(json_t *results)
{
    json_t *panels = json_object();
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        if (number_at(result, "size") == 0)
            continue;
        json_t *panel = member(panels, word_at(result, "unit"), json_object);
        json_array_append(member(panel, word_at(result, "test"), json_array), result);
    }
    return panels;
}

static void write_points(FILE *script, json_t *curve, const char *key)
{
    for (size_t i = 0; i < json_array_size(curve); i++) {
        json_t *result = json_array_get(curve, i);
        fprintf(script, "%.0f %g\n", number_at(result, "size"), number_at(result, key));
    }
    fputs("e\n", script);
}

/* The tests of a panel share their floor, which is drawn from the one with the most sizes. */
static void write_panel(FILE *script, const char *unit, json_t *panel)
{
    const char *test;
    json_t *curve, *floor = nullptr;
    fprintf(script, "set ylabel '%s'\nplot ", unit);
    json_object_foreach (panel, test, curve) {
        fprintf(script, "'-' smooth unique with linespoints title '%s', ", test);
        if (number_at(json_array_get(curve, 0), "floor") > 0 &&
            json_array_size(curve) > json_array_size(floor))
            floor = curve;
    }
    fputs(floor ? "'-' smooth unique with lines dashtype 2 linecolor 'gray40' title 'floor'\n"
                : "\n",
          script);
    json_object_foreach (panel, test, curve)
        write_points(script, curve, "value");
    if (floor)
        write_points(script, floor, "floor");
}

void plot_finish(struct plot plot, const char *transport, json_t *results)
{
    const char *unit;
    json_t *panels = group(results), *panel;
    if (!json_object_size(panels))
        errx(EXIT_FAILURE, "there is nothing to plot: that takes a size above 0");
    signal(SIGPIPE, SIG_IGN);
    fprintf(
        plot.script,
        "set multiplot layout %zu,1 title 'Skua over %s'\n"
        "set logscale x 2\nset logscale y\nset offsets graph 0.02, graph 0.02, 0, 0\n"
        "set format x '%%.0b %%BB'\nset grid\nset key outside\nset lmargin 12\nset rmargin 24\n",
        json_object_size(panels), transport);
    json_object_foreach (panels, unit, panel)
        write_panel(plot.script, unit, panel);
    fputs("unset multiplot\n", plot.script);
    json_decref(panels);
    int status = 0;
    if (fclose(plot.script))
        err(EXIT_FAILURE, "cannot write the plot");
    if (plot.gnuplot && (waitpid(plot.gnuplot, &status, 0) < 0 || status))
        errx(EXIT_FAILURE, "gnuplot failed");
}
