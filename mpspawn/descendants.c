#include "mpspawn/descendants.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void descendants_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* The children of a process's main thread, as numbers between spaces; NULL if there are none. */
static char *read_children(pid_t parent)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent, parent);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *list = NULL;
    size_t size;
    if (getline(&list, &size, file) < 0) {
        free(list);
        list = NULL;
    }
    fclose(file);
    return list;
}

/* A parent goes first, so that a script does not see its command die and go on to the next. Takes
 * the list, and returns how many on it were signalled. */
static int signal_trees(char *roots, int number)
{
    int count = 0;
    pid_t pid;
    for (char *next = roots; next && (pid = (pid_t)strtol(next, &next, 10)) > 0;) {
        char *children = read_children(pid);
        count += kill(pid, number) == 0;
        signal_trees(children, number);
    }
    free(roots);
    return count;
}

void descendants_signal(int number)
{
    signal_trees(read_children(getpid()), number);
}

/* One that a round misses becomes our child when its parent dies, and the next round finds it. */
void descendants_kill(void)
{
    int dying;
    while ((dying = signal_trees(read_children(getpid()), SIGKILL)) > 0)
        while (dying-- > 0)
            wait(NULL);
}
