#include "mpspawn/descendants.h"

#include "base/words.h"
#include <limits.h>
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

/* The list needs CONFIG_PROC_CHILDREN. In the /proc of another PID namespace, our number belongs to
 * a stranger, and the numbers of its children may be anybody's here. */
static bool are_listed(void)
{
    char self[16] = "";
    int pid;
    return readlink("/proc/self", self, sizeof self - 1) > 0 && read_int(self, 1, INT_MAX, &pid) &&
           pid == getpid() && access("/proc/thread-self/children", R_OK) == 0;
}

/* The children of a process's main thread, as numbers between spaces; nullptr if there are none. */
static char *read_children(pid_t parent)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent, parent);
    FILE *file = fopen(path, "re");
    if (!file)
        return nullptr;
    char *list = nullptr;
    size_t size;
    if (getline(&list, &size, file) < 0) {
        free(list);
        list = nullptr;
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

bool descendants_signal(int number)
{
    if (!are_listed())
        return false;
    signal_trees(read_children(getpid()), number);
    return true;
}

/* One that a round misses becomes our child when its parent dies, and the next round finds it. */
bool descendants_kill(void)
{
    if (!are_listed())
        return false;
    int dying;
    while ((dying = signal_trees(read_children(getpid()), SIGKILL)) > 0)
        while (dying-- > 0)
            wait(nullptr);
    return true;
}
