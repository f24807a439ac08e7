/* The local port, through libibumad. */
#ifndef SUBNET_PORT_H
#define SUBNET_PORT_H

#include "subnet/mad.h"

/* What the subnet manager has told the port. Compared as bytes, so it has no padding. */
struct vantage {
    uint64_t prefix;
    uint16_t lid, sm_lid;
    uint8_t lmc, sm_sl, state, unused;
};

enum agent { AGENT_QUERIES, AGENT_BY_LID, AGENT_DIRECTED, AGENT_SERVER, AGENT_COUNT };

struct port {
    struct wire wire;
    char device[UMAD_CA_NAME_LEN];
    int number;
    uint64_t guid;
    struct vantage vantage;
    int fd;      /* -1 without access to umad. */
    int refusal; /* Why so, as an errno value. */
    int issm;
    long unanswered; /* Roughly: requests sent, less MADs received. */
    int agents[AGENT_COUNT];
    struct umad_buffer {
        void *umad;
        size_t capacity;
    } in, out;
};

/* device may be nullptr and number 0. port_close is safe afterwards, even on failure. */
skua_subnet_err port_open(struct port *port, const char *device, unsigned number);
void port_close(struct port *port);

/* Reads the vantage and P_Keys again from sysfs; keeps the old ones on failure. */
void port_reread(struct port *port);

static inline bool port_is_active(const struct port *port)
{
    return port->vantage.state >= PORT_ARMED && port->vantage.sm_lid;
}

/* Explains why the port is not active, if so. */
skua_subnet_err port_check_active(const struct port *port);

/* Explains why the port has no such agent, if so. */
skua_subnet_err port_require(const struct port *port, enum agent agent);

/* Takes the SA's place on this port, until it is closed. */
skua_subnet_err port_listen(struct port *port, bool user_rmpp);

/* False when nothing is waiting. The bytes stay valid until the next call. */
bool port_receive(struct port *port, struct packet *packet);

#endif
