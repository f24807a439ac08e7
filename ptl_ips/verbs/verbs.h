/* The state that the files of the verbs link share. */
#ifndef PTL_IPS_VERBS_VERBS_H
#define PTL_IPS_VERBS_VERBS_H

#include "base/list.h"
#include "ptl_ips/lookup.h"
#include "ptl_ips/verbs/queue.h"
#include "ptl_ips/verbs/rdma.h"
#include "ptl_ips/verbs/survey.h"
#include "ptl_ips/wire.h"
#include <skua_subnet.h>

/* A peer's port is a "host" of 32 bits: an IPv4 address, or a LID below a tag of the port's GUID.
 * The tag is 0 where the GUID is unknown. Over IPv6 it takes the whole GID. */
enum host_kind { HOST_LID, HOST_IPV4, HOST_IPV6 };

/* The inside of a path. */
struct verbs_path {
    uint32_t qpn : 24;
    uint32_t rail : 2;
    uint32_t kind : 2;       /* enum host_kind */
    uint32_t is_callers : 1; /* The caller chooses the path, and the callee follows. */
    uint32_t is_swapped : 1; /* The other port is the peer's first. */
    union {
        uint8_t gid[sizeof(union ibv_gid)];
        struct {
            uint32_t host;
            uint32_t other_host, other_qpn; /* The peer's other port, unless these are 0. */
        };
    };
};
static_assert(sizeof(struct verbs_path) == sizeof(struct path), "a path holds a GID and a QPN");

enum route_state {
    ROUTE_UNKNOWN,  /* Nobody has asked, or the answer may be out of date. */
    ROUTE_LEARNING, /* The peer has been asked for its GID. */
    ROUTE_ASKING,   /* The SA has been asked. */
    ROUTE_READY,
    ROUTE_FAILED,
};

/* From one rail to one port, for all the endpoints there. */
struct route {
    struct lookup_node node;
    struct list link;  /* In verbs->routes by last use, or in verbs->retired. */
    struct ibv_ah *ah; /* Made for the first datagram. It serves on while a new way is sought. */
    uint64_t posted;   /* The queue's count of sends, after the last that used ah. */
    enum route_state state;
    struct way way;
    struct verbs *verbs;
    uint8_t rail, path_bits;
    uint32_t host;
    union ibv_gid gid; /* Zero while it is unknown. */
    nsec_t retry_at;   /* After a failure. */
    char *failure;
    struct list held; /* Greetings that wait for it. */
    bool asks_by_gid;
    skua_subnet_path answer;
};

/* What the link keeps for each rail. */
struct station {
    struct queue queue;
    skua_subnet *subnet; /* Only on InfiniBand. */
    bool has_umad;
    bool is_abandoned; /* Its device has failed for good. */
    bool is_unwatched; /* epoll refused the subnet's descriptor, so it is polled. */
    unsigned asking;   /* Questions to the SA that are open. */
    nsec_t restart_at; /* A queue is not restarted again before then. */
};

struct port_fact {
    char text[320];
    bool is_used;
};

struct verbs {
    struct datalink link;
    struct ptl *ptl;
    struct rdma *rdma;
    struct queue *busiest; /* Where the last packet came, or nullptr. */
    size_t turn;           /* The rail to receive from next. */
    bool has_chores;       /* Something is to be done before the next thorough poll. */
    enum host_kind kind;
    size_t rail_count;
    struct station stations[MAX_RAILS];
    struct rail rails[MAX_RAILS];
    struct lookup route_table;
    struct list routes, retired;
    struct route *last_route;
    size_t most_routes;
    struct list bounces; /* Greetings whose route has failed. */
    size_t held_count;
    struct wire_greeting bounce;
    uint64_t port_events;
    struct port_fact *facts;
    size_t fact_count;
};

static inline struct verbs *verbs_of(struct datalink *link)
{
    return container_of(link, struct verbs, link);
}

static inline struct verbs_path *inside(const struct path *path)
{
    return (struct verbs_path *)path;
}

static inline size_t mtu_bytes(unsigned mtu)
{
    return (size_t)128 << mtu;
}

/* ---- paths.c ---- */

uint32_t host_of(enum host_kind kind, const struct port_address *port);
/* As much as the path tells. */
struct port_address port_of(const struct verbs_path *path);
void paths_advertise(const struct verbs *verbs, struct ptl_addr *addr);
size_t paths_find(struct datalink *link, const struct ptl_addr *addr, struct path paths[MAX_PATHS]);
void paths_name(const struct path *path, char name[PATH_NAME_SIZE]);
void paths_detour(struct datalink *link, struct path *path);
void paths_follow(struct path *path, const struct path *from);

/* ---- routes.c ---- */

/* These make the route if there is none; nullptr if out of memory. It lasts until the next such
 * call.
 */
struct route *route_to(struct verbs *verbs, size_t rail, const struct port_address *port,
                       uint8_t path_bits);
struct route *route_of(struct verbs *verbs, const struct verbs_path *path);
/* Starts to look for its way, unless that is known, under way or has only just failed. qpn is an
 * endpoint there that can be asked for its GID. */
void route_resolve(struct route *route, uint32_t qpn);
/* The end of the search: its way has been filled in, or else the failure has been explained. */
void route_settle(struct route *route, bool found);
/* A GID has come from an endpoint at this LID. */
void routes_learn(struct verbs *verbs, size_t rail, const struct port_address *port);
/* Has each route of a rail sought anew when it is next used. */
void routes_doubt(struct verbs *verbs, size_t rail);
/* Frees address handles that the device is done with. */
void routes_tidy(struct verbs *verbs);
/* Once the queue pairs are gone. */
void routes_fini(struct verbs *verbs);

/* ---- sa.c ---- */

bool sa_open(struct verbs *verbs, size_t rail, nsec_t timeout);
void sa_close(struct station *station);
/* Stops watching its descriptor. */
void sa_abandon(struct verbs *verbs, size_t rail);
/* Ends in route_settle, perhaps at once. */
void sa_ask(struct route *route);
void sa_cancel(struct route *route);
void sa_progress(struct station *station);
nsec_t sa_deadline(const struct station *station);
void sa_forget(struct station *station);
uint64_t sa_queries(const struct station *station);

/* ---- datagrams.c ---- */

enum departure datagrams_send(struct datalink *link, const struct path *to,
                              const struct train *train);
bool datagrams_receive(struct datalink *link, struct arrival *arrival);
size_t datagrams_size(struct datalink *link, const struct path *path);
const char *datagrams_obstacle(struct datalink *link, const struct path *path);
/* Sends or bounces the greetings that a route holds, now that it is settled. */
void datagrams_release(struct route *route);
void datagrams_discard(struct verbs *verbs, struct list *greetings);
/* Sends WHO or HERE. */
void datagrams_introduce(struct verbs *verbs, size_t rail, uint16_t lid, uint32_t qpn,
                         enum wire_type type);

/* ---- events.c ---- */

enum source { SOURCE_DEVICE, SOURCE_CHANNEL, SOURCE_SUBNET, SOURCES };

bool events_add(struct verbs *verbs, int fd, size_t rail, enum source source);
/* Adds a rail's descriptors to the link's. */
bool events_watch_rail(struct verbs *verbs, size_t rail);
/* Takes asynchronous events and the SA's answers, and mends queues. */
void events_attend(struct verbs *verbs);
/* When that is next due, if no descriptor says so. */
nsec_t events_deadline(const struct verbs *verbs);
void events_watch(struct datalink *link, bool watched);
void events_wait(struct datalink *link, nsec_t until);

/* ---- rails.c ---- */

/* Opens the best ports, and notes a fact about each port of the host. */
skua_err rails_open(struct verbs *verbs, const struct ips_settings *settings);
void rails_close(struct verbs *verbs);

#endif
