#include "utils/bench/progress.h"

void progress_step(struct progress *progress, nsec_t now, FILE *out)
{
    size_t left = progress->total - ++progress->done;
    if (!left || now < later(progress->start, progress->last_told) + PROGRESS_INTERVAL)
        return;
    progress->last_told = now;
    double each = (double)(now - progress->start) / SEC / (double)progress->done;
    fprintf(out, "# %zu of %zu measurements done, about %.0f s to go\n", progress->done,
            progress->total, each * (double)left);
}
