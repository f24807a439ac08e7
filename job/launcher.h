/* What a rank needs of whatever started it. A process has one launcher, so each client keeps its
 * connection in static storage. The caller keeps calls from overlapping. */
#ifndef JOB_LAUNCHER_H
#define JOB_LAUNCHER_H

#include <skua.h>

struct membership {
    int rank, size;
    bool one_host;
    int fd; /* Turns readable when a barrier may have ended. */
};

struct launcher {
    skua_err (*join)(struct membership *membership);
    skua_err (*leave)(void);

    /* Other ranks can get the address after the next barrier. */
    skua_err (*put_address)(const skua_addr *addr);
    /* May be called between entering a barrier and passing it. */
    skua_err (*get_address)(int rank, skua_addr *addr);

    skua_err (*enter_barrier)(void);
    /* SKUA_AGAIN while some rank has not entered. */
    skua_err (*test_barrier)(void);
};

extern const struct launcher pmi_launcher, pmix_launcher;

#endif
