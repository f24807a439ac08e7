/* Reliable, ordered flows over any link. A link's transport opens the link and passes it to
 * ips_open; all its other ops are the ones here. */
#ifndef PTL_IPS_IPS_H
#define PTL_IPS_IPS_H

#include "ptl_ips/datalink.h"
#include "ptl_ips/settings.h"

static inline const struct ips_settings *ips_settings_of(const struct ptl_params *params)
{
    return params->own;
}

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

/* Beyond the ops, for a link's own use. */

/* Undoes ips_open, before the engine has seen the transport. */
void ips_free(struct ptl *ptl);
struct datalink *ips_datalink(struct ptl *ptl);
/* Sends one datagram, which may be lost, to take_note of the peer's link. */
void ips_send_note(struct ptl_link *link, const void *note, size_t size);

/* For the initializer of a ptl_ops. IPS_OPS leaves only name and open to be given. */
#define IPS_FRAME_OPS                                                                           \
    .network = true, .settings = ips_setting_table, .close = ips_close, .connect = ips_connect, \
    .reserve = ips_reserve, .commit = ips_commit, .lend = ips_lend, .flushed = ips_flushed,     \
    .describe = ips_describe
#define IPS_OPS                                                                    \
    IPS_FRAME_OPS, .disconnect = ips_disconnect, .poll = ips_poll, .arm = ips_arm, \
        .tend = ips_tend, .counters = ips_counters

#endif
