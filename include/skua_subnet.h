/* Skua's InfiniBand subnet client: path records, other SA records, SMPs and discovery.
 *
 * A call that ends in (done, context) starts an operation. If it returns SKUA_SUBNET_OK, done runs
 * exactly once, from a later skua_subnet_progress, after the result has been written. If done is
 * NULL, the call waits and returns the outcome itself. Inputs are copied at once; the place for the
 * result must stay valid until the end.
 *
 * A handle is for one thread at a time. Callbacks may start operations but not wait or close.
 * Numbers are in host byte order. Records and attributes are as on the wire, for mad_get_field.
 */
#ifndef SKUA_SUBNET_H
#define SKUA_SUBNET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum skua_subnet_err {
    SKUA_SUBNET_OK,
    SKUA_SUBNET_ERR_ARGUMENT,   /**< An argument is not valid. */
    SKUA_SUBNET_ERR_CONTEXT,    /**< A callback made a call that waits. */
    SKUA_SUBNET_ERR_SYSTEM,     /**< The operating system refused memory or another resource. */
    SKUA_SUBNET_ERR_NO_DEVICE,  /**< There is no such InfiniBand port. */
    SKUA_SUBNET_ERR_PERMISSION, /**< It takes the umad device, which this user cannot open. */
    SKUA_SUBNET_ERR_NO_SM,      /**< The port is down, or no subnet manager is running. */
    SKUA_SUBNET_ERR_TIMEOUT,    /**< No answer came, or only "busy". */
    SKUA_SUBNET_ERR_NO_RECORDS, /**< Nothing that this port may see matches. */
    SKUA_SUBNET_ERR_TOO_MANY,   /**< A Get matches several records. */
    SKUA_SUBNET_ERR_REFUSED,    /**< The answer has another error status. */
    SKUA_SUBNET_ERR_TRUNCATED,  /**< Only part of a table came. */
    SKUA_SUBNET_ERR_PROTOCOL,   /**< The answer is malformed. */
    SKUA_SUBNET_ERR_SA_RUNNING, /**< The subnet already has an SA. */
    SKUA_SUBNET_ERR_CLOSED,     /**< The handle was closed first. */
} skua_subnet_err;

/** The cause of this thread's last failure, as one line. In a callback, that of its operation. */
const char *skua_subnet_last_error(void);

/* ---- Handles and progress ---- */

typedef struct skua_subnet skua_subnet;
typedef void (*skua_subnet_done)(void *context, skua_subnet_err err);

/** Times are in nanoseconds. This one never comes. */
#define SKUA_SUBNET_NEVER UINT64_MAX

/** Zero is the default for every field but size. */
typedef struct skua_subnet_opts {
    size_t size;             /**< sizeof(skua_subnet_opts) */
    const char *device;      /**< The first with an active InfiniBand port. */
    unsigned port;           /**< The device's first active one. */
    uint64_t timeout;        /**< How long one query is retried: 10 s. For an SMP, 2 s at most. */
    uint64_t m_key;          /**< Goes into every SMP. */
    uint16_t sa_lid;         /**< Where to send SA queries: to the port's master SM. */
    bool private_cache;      /**< Shares no answers with other handles. */
    const char *cache_group; /**< Shares answers only with handles that give the same text. */
} skua_subnet_opts;

/** Opens a port, and sends nothing yet. opts may be NULL. It succeeds without access to umad too,
 *  and then only skua_subnet_resolve_path by GID works. */
skua_subnet_err skua_subnet_open(const skua_subnet_opts *opts, skua_subnet **subnet);

/** Ends what is outstanding with SKUA_SUBNET_ERR_CLOSED, and frees the handle, if not NULL. */
void skua_subnet_close(skua_subnet *subnet);

/** Receives, sends and runs callbacks, without waiting. Due when the descriptor is readable or the
 *  deadline has come; more often does no harm. */
void skua_subnet_progress(skua_subnet *subnet);

/** A descriptor for poll or epoll, which the handle owns; -1 if no query can be made at all. */
int skua_subnet_fd(const skua_subnet *subnet);

/** When progress is next due, on CLOCK_MONOTONIC. Starting an operation changes it. */
uint64_t skua_subnet_deadline(const skua_subnet *subnet);

/** Sleeps until progress is due, a signal comes or the timeout ends, and makes progress. */
void skua_subnet_wait(skua_subnet *subnet, uint64_t timeout);

/** Operations with this context will write no result and make no callback. */
void skua_subnet_cancel(skua_subnet *subnet, void *context);

/** Waits a second at most to learn whether the port is down or its SM has gone, which queries would
 *  ride out until their timeout. Succeeds if nothing shows that. */
skua_subnet_err skua_subnet_check_sm(skua_subnet *subnet);

typedef struct skua_subnet_gid {
    uint64_t prefix, guid;
} skua_subnet_gid;

typedef struct skua_subnet_info {
    char device[20];
    unsigned port;
    skua_subnet_gid gid;
    uint16_t lid, sm_lid;
    uint8_t lmc;
    bool has_umad;
    uint64_t path_queries; /**< Paths that this handle had to ask for. */
    uint64_t cache_hits;   /**< Records that it got from the cache or from another's query. */
    uint64_t resends;      /**< MADs that it had to send again. */
} skua_subnet_info;

/** The local port as last seen, and counters. */
void skua_subnet_get_info(const skua_subnet *subnet, skua_subnet_info *info);

/* ---- Paths and ports, through the host's cache ---- */

/** Give dgid, dlid or both. Any other field that is zero is left to the SA. */
typedef struct skua_subnet_path_query {
    skua_subnet_gid dgid; /**< May hold an alias GUID. A zero prefix means the port's own. */
    uint16_t dlid, slid;  /**< With LMC above 0, these choose among the paths. */
    uint16_t pkey;
    uint64_t service_id;
} skua_subnet_path_query;

typedef struct skua_subnet_path {
    skua_subnet_gid dgid, sgid;
    uint16_t dlid, slid;
    uint16_t pkey;
    uint16_t qos_class;
    uint32_t flow_label;
    uint8_t hop_limit, traffic_class;
    uint8_t sl;
    uint8_t mtu;             /**< An enum ibv_mtu: 128 << mtu bytes. */
    uint8_t rate;            /**< An enum ibv_rate. */
    uint8_t packet_lifetime; /**< 4.096 us << packet_lifetime. */
} skua_subnet_path;

/** One reversible path from this port. */
skua_subnet_err skua_subnet_resolve_path(skua_subnet *subnet, const skua_subnet_path_query *query,
                                         skua_subnet_path *path, skua_subnet_done done,
                                         void *context);

typedef struct skua_subnet_identity {
    uint64_t node_guid, port_guid;
    uint16_t base_lid; /**< The port has 1 << lmc LIDs from here. */
    uint8_t lmc;
    uint8_t port;
} skua_subnet_identity;

/** The port that has this LID anywhere in its range. */
skua_subnet_err skua_subnet_resolve_lid(skua_subnet *subnet, uint16_t lid,
                                        skua_subnet_identity *identity, skua_subnet_done done,
                                        void *context);

/** The port that has this port GUID or alias GUID. */
skua_subnet_err skua_subnet_resolve_guid(skua_subnet *subnet, uint64_t guid,
                                         skua_subnet_identity *identity, skua_subnet_done done,
                                         void *context);

/** Empties the cache for all who share it. For a verbs event that tells of a new SM, LID, GID or
 *  P_Key, or of client reregistration, and for a peer that is not where its path leads. */
void skua_subnet_forget(skua_subnet *subnet);

/* ---- SA records, always asked afresh ---- */

enum {
    SKUA_SUBNET_CLASS_PORT_INFO = 0x01,
    SKUA_SUBNET_NODE_RECORD = 0x11,
    SKUA_SUBNET_PORT_INFO_RECORD = 0x12,
    SKUA_SUBNET_GUID_INFO_RECORD = 0x30,
    SKUA_SUBNET_PATH_RECORD = 0x35,
};

/** Some bits of the component masks. Bit n selects a record's field n. */
enum {
    SKUA_SUBNET_BY_LID = 1 << 0, /**< In node, port and GUID records. */
    SKUA_SUBNET_NODE_BY_PORT_GUID = 1 << 8,
    SKUA_SUBNET_PORT_BY_NUMBER = 1 << 1,
    SKUA_SUBNET_PORT_BY_OPTIONS = 1 << 2,
    SKUA_SUBNET_GUID_BY_BLOCK = 1 << 1,
    SKUA_SUBNET_PATH_BY_SERVICE_ID = 3 << 0,
    SKUA_SUBNET_PATH_BY_DGID = 1 << 2,
    SKUA_SUBNET_PATH_BY_SGID = 1 << 3,
    SKUA_SUBNET_PATH_BY_DLID = 1 << 4,
    SKUA_SUBNET_PATH_BY_SLID = 1 << 5,
    SKUA_SUBNET_PATH_BY_REVERSIBLE = 1 << 11,
    SKUA_SUBNET_PATH_BY_COUNT = 1 << 12,
    SKUA_SUBNET_PATH_BY_PKEY = 1 << 13,
};

enum { SKUA_SUBNET_RECORD_MAX = 112 };

typedef struct skua_subnet_query {
    uint16_t attribute; /**< One of the five above. */
    uint32_t modifier;
    uint64_t mask;
    uint8_t record[SKUA_SUBNET_RECORD_MAX]; /**< Holds the fields that mask selects. */
} skua_subnet_query;

typedef struct skua_subnet_table {
    uint8_t *records; /**< For the caller to free(). */
    size_t count, stride;
} skua_subnet_table;

/** Get: the one record that matches, padded with zeros. */
skua_subnet_err skua_subnet_get(skua_subnet *subnet, const skua_subnet_query *query,
                                uint8_t record[SKUA_SUBNET_RECORD_MAX], skua_subnet_done done,
                                void *context);

/** GetTable: all that match, which may be none. A failure gives no records. */
skua_subnet_err skua_subnet_get_table(skua_subnet *subnet, const skua_subnet_query *query,
                                      skua_subnet_table *table, skua_subnet_done done,
                                      void *context);

/* ---- SMPs ---- */

enum { SKUA_SUBNET_MAX_HOPS = 63, SKUA_SUBNET_SMP_SIZE = 64 };

/** A directed route. All zeros leads to the local port. */
typedef struct skua_subnet_route {
    uint8_t hops;
    uint8_t ports[SKUA_SUBNET_MAX_HOPS + 1]; /**< ports[n] is the exit for hop n; 0 is reserved. */
} skua_subnet_route;

/** Adds a hop through a port from 1 to 254. On failure the route is unchanged. */
skua_subnet_err skua_subnet_route_extend(skua_subnet_route *route, unsigned port);

/** Reads a route such as "0,1,5". On failure the route is unchanged. */
skua_subnet_err skua_subnet_route_parse(skua_subnet_route *route, const char *text);

enum { SKUA_SUBNET_ROUTE_TEXT_SIZE = 4 * (SKUA_SUBNET_MAX_HOPS + 1) };

/** Writes a route as skua_subnet_route_parse reads it, and returns text. */
const char *skua_subnet_route_format(const skua_subnet_route *route,
                                     char text[SKUA_SUBNET_ROUTE_TEXT_SIZE]);

typedef struct skua_subnet_smp {
    uint16_t lid; /**< Zero to follow route. */
    skua_subnet_route route;
    uint16_t attribute;
    uint32_t modifier;
} skua_subnet_smp;

skua_subnet_err skua_subnet_smp_get(skua_subnet *subnet, const skua_subnet_smp *smp,
                                    uint8_t data[SKUA_SUBNET_SMP_SIZE], skua_subnet_done done,
                                    void *context);

/** Sends data, and replaces it with the attribute as it then stands. */
skua_subnet_err skua_subnet_smp_set(skua_subnet *subnet, const skua_subnet_smp *smp,
                                    uint8_t data[SKUA_SUBNET_SMP_SIZE], skua_subnet_done done,
                                    void *context);

/* ---- Discovery ---- */

typedef struct skua_subnet_port {
    struct skua_subnet_node *node;
    struct skua_subnet_port *peer; /**< The other end of its link, or NULL. */
    uint8_t number;
    bool known;    /**< It answered all that was asked, and so the rest is valid. */
    uint64_t guid; /**< guid, lid and lmc: on a switch, those of port 0. */
    uint16_t lid;
    uint8_t lmc;
    uint8_t info[SKUA_SUBNET_SMP_SIZE]; /**< PortInfo */
    uint64_t *guids;                    /**< In whole blocks of 8; unused slots are 0. */
    uint16_t *pkeys;
    size_t guid_count, pkey_count;
} skua_subnet_port;

typedef struct skua_subnet_node {
    uint64_t guid;
    bool is_switch;
    uint8_t last_port;
    skua_subnet_route route;
    uint8_t info[SKUA_SUBNET_SMP_SIZE];         /**< NodeInfo */
    char description[SKUA_SUBNET_SMP_SIZE + 1]; /**< Any bytes that the node's owner chose. */
    skua_subnet_port *ports;                    /**< By number, from 0 to last_port. */
} skua_subnet_node;

typedef struct skua_subnet_fabric {
    skua_subnet_node **nodes; /**< In order of GUID. */
    size_t node_count;
    size_t faults; /**< SMPs that got no usable answer. Unless 0, the picture is incomplete. */
    char first_fault[512];
} skua_subnet_fabric;

/** Sweeps the fabric by directed route, which needs no SM. The ports' GUID and P_Key tables are
 *  read only with_tables. */
skua_subnet_err skua_subnet_discover(skua_subnet *subnet, bool with_tables,
                                     skua_subnet_fabric **fabric, skua_subnet_done done,
                                     void *context);

void skua_subnet_fabric_free(skua_subnet_fabric *fabric);

/* ---- Answering as the SA ---- */

/** Answers ClassPortInfo and node, port and GUID record queries during progress. The fabric must
 *  have been swept with its tables, and stays borrowed until the next call or the close. The first
 *  call waits up to a second to see that no other SA is alive; later ones only replace the fabric.
 *  With user_rmpp, tables are segmented here instead of in the kernel. */
skua_subnet_err skua_subnet_serve(skua_subnet *subnet, const skua_subnet_fabric *fabric,
                                  bool user_rmpp);

#ifdef __cplusplus
}
#endif

#endif
