/* What the supervisor of one host is to start. It travels as messages, so that no argument or
 * variable meets a shell, or shows on a command line of ours. */
#ifndef MPSPAWN_ORDER_H
#define MPSPAWN_ORDER_H

#include "mpspawn/binding.h"
#include "mpspawn/channel.h"
#include "mpspawn/plan.h"
#include <sys/types.h>

enum { ORDER_RELAY_OUTPUT = 1, ORDER_RELAY_INPUT = 2, ORDER_REPORT_BINDINGS = 4 };

/* It starts as all zero. */
struct order {
    int size; /* Of the job; 0 until the order is whole. */
    int flags;
    int count;
    int ranks[MAX_RANKS];            /* Ascending. */
    struct queue command, variables; /* Strings, each with its NUL. */
    char *directory;                 /* Or nullptr. */
    mode_t umask;
    int silence_timeout; /* In seconds. */
    struct binding binding;
};

/* host is an index into the plan's placement. */
void order_send(struct channel *channel, const struct plan *plan, int host);

/* Takes in the next message. If that has no place in an order, explains and returns false. */
bool order_take(struct order *order, const struct message *message);
void order_free(struct order *order);

#endif
