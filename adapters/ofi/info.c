/* fi_getinfo: what the provider promises. It opens nothing. */
#include "adapters/ofi/provider.h"

#include <stdlib.h>

constexpr uint64_t REACH_CAPS = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t TX_CAPS =
    MESSAGE_CAPS | ONE_SIDED_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
constexpr uint64_t RX_CAPS = MESSAGE_CAPS | ONE_SIDED_CAPS | TARGET_CAPS | FI_RECV |
                             FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT;
constexpr uint64_t ALL_CAPS = TX_CAPS | RX_CAPS | REACH_CAPS;
constexpr uint64_t ORDERS = FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
                            FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

/* The top bit marks a protocol as a provider's own. */
constexpr uint32_t PROTOCOL = UINT32_C(1) << 31 | 0x534b;
/* 64 fields of one bit: any mask will do. */
constexpr uint64_t ANY_TAG_FORMAT = 0xaaaaaaaaaaaaaaaa;

enum {
    PROTOCOL_VERSION = 1,
    /* For what has no limit but memory, unless the hints ask for more. */
    PLENTY = 65536,
    /* The registration modes of libfabric 1.4, which the headers of libfabric 2 warn of. */
    OLD_MR_BASIC = 1,
    OLD_MR_SCALABLE = 2,
};

uint64_t ofi_full_caps(uint64_t caps)
{
    if (!(caps & (MESSAGE_CAPS | ONE_SIDED_CAPS)))
        caps |= MESSAGE_CAPS | ONE_SIDED_CAPS;
    if (caps & MESSAGE_CAPS && !(caps & (FI_SEND | FI_RECV)))
        caps |= FI_SEND | FI_RECV;
    if (caps & ONE_SIDED_CAPS && !(caps & (FI_READ | FI_WRITE | TARGET_CAPS)))
        caps |= FI_READ | FI_WRITE | TARGET_CAPS;
    return caps & REACH_CAPS ? caps : caps | REACH_CAPS;
}

/* ---- Whether hints can be met ---- */

static bool tx_fits(const struct fi_tx_attr *tx)
{
    return !tx ||
           (!(tx->caps & ~ALL_CAPS) && !(tx->op_flags & ~TX_OP_FLAGS) &&
            !(tx->msg_order & ~ORDERS) && !tx->comp_order && tx->inject_size <= INJECT_SIZE &&
            tx->iov_limit <= IOV_LIMIT && tx->rma_iov_limit <= 1);
}

static bool rx_fits(const struct fi_rx_attr *rx)
{
    return !rx || (!(rx->caps & ~ALL_CAPS) && !(rx->op_flags & ~RX_OP_FLAGS) &&
                   !(rx->msg_order & ~ORDERS) && !rx->comp_order && rx->iov_limit <= IOV_LIMIT);
}

static bool ep_fits(const struct fi_ep_attr *ep)
{
    return !ep || ((ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
                   (!ep->protocol || ep->protocol == PROTOCOL) &&
                   ep->protocol_version <= PROTOCOL_VERSION && ep->max_msg_size <= MAX_MESSAGE &&
                   ep->max_order_raw_size <= MAX_MESSAGE && ep->max_order_war_size <= MAX_MESSAGE &&
                   ep->max_order_waw_size <= MAX_MESSAGE &&
                   (ep->tx_ctx_cnt <= 1 || ep->tx_ctx_cnt == FI_SHARED_CONTEXT) &&
                   ep->rx_ctx_cnt <= 1 && !ep->auth_key_size);
}

/* An address holds a secret that its endpoint draws, so the only source address is "any". */
static const skua_addr any_address;

static bool source_fits(const struct fi_info *info)
{
    return !info->src_addr || (info->src_addrlen == sizeof any_address &&
                               memcmp(info->src_addr, &any_address, sizeof any_address) == 0);
}

bool ofi_endpoint_fits(const struct fi_info *info)
{
    return !(info->caps & ~ALL_CAPS) && source_fits(info) && !info->handle &&
           tx_fits(info->tx_attr) && rx_fits(info->rx_attr) && ep_fits(info->ep_attr);
}

static bool name_fits(const char *name)
{
    return !name || strcmp(name, PROVIDER_NAME) == 0;
}

static bool asks_for_groups(uint32_t version, const struct fi_domain_attr *domain)
{
    /* What libfabric 2.0 has after tclass. */
    struct additions {
        size_t max_ep_auth_key;
        uint32_t max_group_id;
    };
    size_t at = round_up(offsetof(struct fi_domain_attr, tclass) + sizeof domain->tclass,
                         alignof(struct additions));
    return version >= FI_VERSION(2, 0) &&
           ((const struct additions *)((const char *)domain + at))->max_group_id;
}

static bool mr_mode_fits(uint32_t version, int mode)
{
    if (version < FI_VERSION(1, 5) || mode & (OLD_MR_BASIC | OLD_MR_SCALABLE))
        return !mode || (mode & ~FI_MR_LOCAL) == OLD_MR_SCALABLE;
    return true;
}

static bool domain_fits(uint32_t version, const struct fi_domain_attr *domain)
{
    return !domain ||
           (name_fits(domain->name) && (!domain->domain || ofi_is_our_domain(domain->domain)) &&
            mr_mode_fits(version, domain->mr_mode) && domain->mr_key_size <= sizeof(uint64_t) &&
            domain->cq_data_size <= sizeof(uint64_t) && domain->max_ep_tx_ctx <= 1 &&
            domain->max_ep_rx_ctx <= 1 && !domain->max_ep_srx_ctx && domain->mr_iov_limit <= 1 &&
            !(domain->caps & ~REACH_CAPS) && !domain->auth_key_size &&
            !asks_for_groups(version, domain));
}

static bool hints_fit(uint32_t version, const struct fi_info *hints)
{
    const struct fi_fabric_attr *fabric = hints->fabric_attr;
    if (fabric &&
        (!name_fits(fabric->name) || (fabric->fabric && !ofi_is_our_fabric(fabric->fabric))))
        return false;
    if (hints->dest_addr &&
        (hints->dest_addrlen != sizeof(skua_addr) || !skua_addr_epid(hints->dest_addr)))
        return false;
    return hints->addr_format == FI_FORMAT_UNSPEC && ofi_endpoint_fits(hints) &&
           domain_fits(version, hints->domain_attr);
}

/* Lying in libfabric's own directory is not enough to displace the providers that a site uses. */
static bool is_asked_for(const struct fi_info *hints)
{
    return (hints->fabric_attr && hints->fabric_attr->prov_name) || getenv("FI_PROVIDER") ||
           getenv("FI_PROVIDER_PATH");
}

/* ---- The answer. The further fields of a later libfabric stay 0 ---- */

static void describe_tx(struct fi_tx_attr *tx, const struct fi_tx_attr *hint, uint64_t caps)
{
    *tx = (struct fi_tx_attr){
        .caps = caps & TX_CAPS,
        .op_flags = hint->op_flags | (hint->op_flags & COMPLETION_LEVELS ? 0 : FI_INJECT_COMPLETE),
        .msg_order = ORDERS,
        .inject_size = INJECT_SIZE,
        .size = max_size(hint->size, QUEUE_DEPTH),
        .iov_limit = IOV_LIMIT,
        .rma_iov_limit = 1,
        .tclass = hint->tclass,
    };
}

static void describe_rx(struct fi_rx_attr *rx, const struct fi_rx_attr *hint, uint64_t caps)
{
    *rx = (struct fi_rx_attr){
        .caps = caps & RX_CAPS,
        .op_flags = hint->op_flags,
        .msg_order = ORDERS,
        .size = max_size(hint->size, QUEUE_DEPTH),
        .iov_limit = IOV_LIMIT,
    };
}

static void describe_ep(struct fi_ep_attr *ep, const struct fi_ep_attr *hint)
{
    *ep = (struct fi_ep_attr){
        .type = FI_EP_RDM,
        .protocol = PROTOCOL,
        .protocol_version = PROTOCOL_VERSION,
        .max_msg_size = MAX_MESSAGE,
        .max_order_raw_size = MAX_MESSAGE,
        .max_order_war_size = MAX_MESSAGE,
        .max_order_waw_size = MAX_MESSAGE,
        .mem_tag_format = hint->mem_tag_format ? hint->mem_tag_format : ANY_TAG_FORMAT,
        .tx_ctx_cnt = max_size(hint->tx_ctx_cnt, 1),
        .rx_ctx_cnt = 1,
    };
}

static void describe_domain(struct fi_domain_attr *domain, const struct fi_domain_attr *hint,
                            uint64_t caps, uint32_t version)
{
    bool old_modes = version < FI_VERSION(1, 5) || hint->mr_mode & OLD_MR_SCALABLE;
    *domain = (struct fi_domain_attr){
        .domain = hint->domain,
        .name = strdup(PROVIDER_NAME),
        .threading = hint->threading ? hint->threading : FI_THREAD_SAFE,
        .control_progress = hint->control_progress ? hint->control_progress : FI_PROGRESS_AUTO,
        .data_progress = hint->data_progress ? hint->data_progress : FI_PROGRESS_MANUAL,
        .resource_mgmt = FI_RM_ENABLED,
        .av_type = hint->av_type,
        .mr_mode = old_modes ? OLD_MR_SCALABLE : 0,
        .mr_key_size = sizeof(uint64_t),
        .cq_data_size = sizeof(uint64_t),
        .cq_cnt = max_size(hint->cq_cnt, PLENTY),
        .ep_cnt = max_size(hint->ep_cnt, PLENTY),
        .tx_ctx_cnt = max_size(hint->tx_ctx_cnt, PLENTY),
        .rx_ctx_cnt = max_size(hint->rx_ctx_cnt, PLENTY),
        .max_ep_tx_ctx = 1,
        .max_ep_rx_ctx = 1,
        .max_ep_stx_ctx = max_size(hint->max_ep_stx_ctx, PLENTY),
        .cntr_cnt = max_size(hint->cntr_cnt, PLENTY),
        .mr_iov_limit = 1,
        .caps = caps & REACH_CAPS,
        .mr_cnt = max_size(hint->mr_cnt, PLENTY),
        .tclass = hint->tclass,
    };
}

static uint64_t choose_caps(const struct fi_info *hints)
{
    /* Counting accesses slows them, so it must be asked for. */
    uint64_t caps = hints->caps ? hints->caps : ALL_CAPS & ~FI_RMA_EVENT;
    caps |= hints->tx_attr ? hints->tx_attr->caps : 0;
    caps |= hints->rx_attr ? hints->rx_attr->caps : 0;
    caps |= hints->domain_attr ? hints->domain_attr->caps : 0;
    return ofi_full_caps(caps);
}

static bool copy_address(void **copy, size_t *size, const skua_addr *addr)
{
    *size = sizeof *addr;
    *copy = malloc(*size);
    return *copy && memcpy(*copy, addr, *size);
}

/* Returns false if out of memory. */
static bool describe(struct fi_info *info, const struct fi_info *hints, uint32_t version)
{
#define HINT(attr) (hints->attr ? hints->attr : &(struct fi_##attr){})
    info->caps = choose_caps(hints);
    describe_tx(info->tx_attr, HINT(tx_attr), info->caps);
    describe_rx(info->rx_attr, HINT(rx_attr), info->caps);
    describe_ep(info->ep_attr, HINT(ep_attr));
    describe_domain(info->domain_attr, HINT(domain_attr), info->caps, version);
    info->fabric_attr->fabric = HINT(fabric_attr)->fabric;
    info->fabric_attr->name = strdup(PROVIDER_NAME);
#undef HINT
    return info->fabric_attr->name && info->domain_attr->name &&
           copy_address(&info->src_addr, &info->src_addrlen, &any_address) &&
           (!hints->dest_addr ||
            copy_address(&info->dest_addr, &info->dest_addrlen, hints->dest_addr));
}

int ofi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **info)
{
    static const struct fi_info no_hints;
    if (!hints)
        hints = &no_hints;
    /* A host to reach asks for nothing more. A service, or a host to bind to, asks for an address.
     */
    if (service || (node && flags & FI_SOURCE) || !is_asked_for(hints) ||
        !hints_fit(version, hints))
        return -FI_ENODATA;
    *info = fi_allocinfo();
    if (*info && describe(*info, hints, version))
        return 0;
    fi_freeinfo(*info);
    *info = nullptr;
    return -FI_ENOMEM;
}
