#include "utils/info/process.h"

#include "base/compiler.h"
#include "base/words.h"
#include <stdio.h>

char *process_entry(pid_t pid, const char *name, int delimiter, const char *prefix)
{
    char path[64], *entry = nullptr, *found = nullptr;
    size_t size = 0;
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return nullptr;
    while (!found && getdelim(&entry, &size, delimiter, file) > 0)
        if (starts_with(entry, prefix))
            found = strdup(entry + strlen(prefix));
    free(entry);
    fclose(file);
    return found;
}

static long process_number(pid_t pid, const char *name, int delimiter, const char *prefix)
{
    char *entry = process_entry(pid, name, delimiter, prefix);
    long number = entry ? strtol(entry, nullptr, 10) : -1;
    free(entry);
    return number;
}

long process_parent(pid_t pid)
{
    return process_number(pid, "status", '\n', "PPid:");
}

long process_rank(pid_t pid)
{
    static const char *const variables[] = { "PMI_RANK=", "PMIX_RANK=", "SLURM_PROCID=" };
    long rank = -1;
    for (size_t i = 0; rank < 0 && i < COUNT_OF(variables); i++)
        rank = process_number(pid, "environ", '\0', variables[i]);
    return rank;
}
