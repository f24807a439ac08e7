/* Reliable, ordered flows over any link. A link's transport opens the link and passes it to
 * ips_open; all its other ops are the ones here. */
#ifndef PTL_IPS_IPS_H
#define PTL_IPS_IPS_H

#include "ptl_ips/datalink.h"

/* Owns the link from now on, also if it fails. seed is random, and known to nobody else. */
skua_err ips_open(const struct ptl_ops *ops, const struct ptl_params *params, struct datalink *link,
                  const uint8_t seed[SKUA_KEY_SIZE], struct ptl **ptl);
void ips_close(struct ptl *ptl);
skua_err ips_connect(struct ptl *ptl, const struct ptl_addr *addr, struct ptl_link **link);
void ips_disconnect(struct ptl_link *link);
void *ips_reserve(struct ptl_link *link, size_t *size);
void ips_commit(struct ptl_link *link, size_t size);
size_t ips_lend(struct ptl_link *link, const void *head, size_t head_size, const void *data,
                size_t size, struct ptl_op *op);
bool ips_flushed(struct ptl_link *link);
int ips_poll(struct ptl *ptl, bool thorough);
nsec_t ips_arm(struct ptl *ptl);
nsec_t ips_tend(struct ptl *ptl);
void ips_counters(struct ptl *ptl, skua_counter_visitor *visit, void *context);
void ips_describe(struct ptl *ptl, skua_fact_visitor *visit, void *context);

/* For the initializer of a ptl_ops, beside name and open. */
#define IPS_OPS                                                                                \
    .network = true, .close = ips_close, .connect = ips_connect, .disconnect = ips_disconnect, \
    .reserve = ips_reserve, .commit = ips_commit, .lend = ips_lend, .flushed = ips_flushed,    \
    .poll = ips_poll, .arm = ips_arm, .tend = ips_tend, .counters = ips_counters,              \
    .describe = ips_describe

#endif
