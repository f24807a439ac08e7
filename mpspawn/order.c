#include "mpspawn/order.h"

#include "base/error.h"
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void send_text(struct channel *channel, enum message_kind kind, const char *text)
{
    if (text)
        channel_send_text(channel, (struct message){ .kind = kind }, text);
}

static bool describes_this_login(const char *assignment)
{
    static const char *const patterns[] = {
        "HOME=*", "USER=*",        "LOGNAME=*",         "SHELL=*",        "MAIL=*",
        "HOST=*", "HOSTNAME=*",    "DISPLAY=*",         "XAUTHORITY=*",   "KRB5CCNAME=*",
        "SSH_*",  "XDG_SESSION_*", "XDG_RUNTIME_DIR=*", "DBUS_SESSION_*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], assignment, 0) == 0)
            return true;
    return false;
}

static void send_variables(struct channel *channel, const struct plan *plan, bool local)
{
    for (char **entry = environ; !local && *entry; entry++)
        if (!describes_this_login(*entry))
            send_text(channel, MESSAGE_VARIABLE, *entry);
    for (char **entry = plan->variables; *entry; entry++)
        send_text(channel, MESSAGE_VARIABLE, *entry);
    if (plan->stats)
        send_text(channel, MESSAGE_VARIABLE, "SKUA_STATS=1");
}

void order_send(struct channel *channel, const struct plan *plan, int host)
{
    const struct placement *placement = &plan->placement;
    bool local = placement->hosts[host]->local;
    for (char **word = plan->command; *word; word++)
        send_text(channel, MESSAGE_ARGUMENT, *word);
    send_variables(channel, plan, local);
    send_text(channel, MESSAGE_DIRECTORY, plan->directory);
    send_text(channel, MESSAGE_BIND_TO, plan->bind_to);
    send_text(channel, MESSAGE_MAP_BY, plan->map_by);
    mode_t mask = umask(0);
    umask(mask);
    channel_send(channel, (struct message){ .kind = MESSAGE_UMASK, .value = (int)mask });
    channel_send(channel,
                 (struct message){ .kind = MESSAGE_PATIENCE, .value = plan->silence_timeout });
    for (int rank = 0; rank < placement->size; rank++)
        if (placement->host_of[rank] == host)
            channel_send(channel, (struct message){ .kind = MESSAGE_RANK, .rank = rank });
    int flags = (plan_relays_output(plan) ? ORDER_RELAY_OUTPUT : 0) |
                (local ? 0 : ORDER_RELAY_INPUT) |
                (plan->report_bindings ? ORDER_REPORT_BINDINGS : 0);
    channel_send(channel, (struct message){
                              .kind = MESSAGE_START, .rank = placement->size, .value = flags });
}

static bool take(struct order *order, const struct message *message)
{
    int rank = message->rank, last = order->count ? order->ranks[order->count - 1] : -1;
    switch (message->kind) {
    case MESSAGE_ARGUMENT:
        queue_add(&order->command, message->data, strlen(message->data) + 1);
        return true;
    case MESSAGE_VARIABLE:
        queue_add(&order->variables, message->data, strlen(message->data) + 1);
        return true;
    case MESSAGE_DIRECTORY:
        free(order->directory);
        order->directory = must(strdup(message->data));
        return true;
    case MESSAGE_UMASK:
        order->umask = (mode_t)message->value;
        return true;
    case MESSAGE_PATIENCE:
        return (order->silence_timeout = message->value) > 0;
    case MESSAGE_BIND_TO:
        return (order->binding.unit = binding_unit(message->data));
    case MESSAGE_MAP_BY:
        return (order->binding.spread = binding_unit(message->data));
    case MESSAGE_RANK:
        if (rank <= last || rank >= MAX_RANKS)
            return false;
        order->ranks[order->count++] = rank;
        return true;
    case MESSAGE_START:
        if (!order->count || !order->command.length || rank <= last || rank > MAX_RANKS)
            return false;
        order->size = rank;
        order->flags = message->value;
        return true;
    default:
        return false;
    }
}

bool order_take(struct order *order, const struct message *message)
{
    return take(order, message) || fail(false, "the order has a bad message %d", message->kind);
}

void order_free(struct order *order)
{
    queue_free(&order->command);
    queue_free(&order->variables);
    free(order->directory);
}
