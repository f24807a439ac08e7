/* libibverbs, loaded when a device is found. Its inline calls, such as ibv_post_send, ibv_poll_cq
 * and ibv_req_notify_cq, go through the device's own table and need no entry here. */
#ifndef PTL_IPS_VERBS_LIBRARY_H
#define PTL_IPS_VERBS_LIBRARY_H

#include <infiniband/verbs.h>

#define IBV_FUNCTIONS(X)    \
    X(get_device_list)      \
    X(free_device_list)     \
    X(open_device)          \
    X(close_device)         \
    X(query_device)         \
    X(query_port)           \
    X(query_pkey)           \
    X(get_async_event)      \
    X(ack_async_event)      \
    X(alloc_pd)             \
    X(dealloc_pd)           \
    X(reg_mr)               \
    X(reg_mr_iova)          \
    X(dereg_mr)             \
    X(create_comp_channel)  \
    X(destroy_comp_channel) \
    X(create_cq)            \
    X(destroy_cq)           \
    X(get_cq_event)         \
    X(ack_cq_events)        \
    X(create_qp)            \
    X(modify_qp)            \
    X(destroy_qp)           \
    X(create_ah)            \
    X(destroy_ah)           \
    X(fork_init)            \
    X(is_fork_initialized)  \
    X(port_state_str)

/* As in ibv.create_qp(pd, &attr). Those that enter the kernel may be cancellation points. */
extern struct ibv_library {
#define X(name) typeof(ibv_##name) *(name);
    IBV_FUNCTIONS(X)
#undef X
    typeof(_ibv_query_gid_ex) *query_gid_ex;
} ibv;

/* Explains why if it cannot. */
bool ibv_load(void);

#endif
