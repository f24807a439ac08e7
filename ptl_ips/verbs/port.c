#include "ptl_ips/verbs/port.h"

#include "base/rdma_devices.h"
#include "ptl_ips/verbs/rdma.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FULL_MEMBER = 0x8000, PARTITION = 0x7fff, SUBNET_PREFIX_BITS = 64, MOST_GIDS = 256 };

static const struct in6_addr *ip_of(const union ibv_gid *gid)
{
    return (const struct in6_addr *)gid;
}

bool verbs_rail_faces(const struct rail *rail, const struct port_address *port)
{
    return ip_in_subnet(ip_of(&port->gid), ip_of(&rail->address.gid), rail->prefix);
}

/* ---- A port's tables ---- */

/* Only as far as an address handle can name one. */
static bool read_gid(struct ibv_context *context, uint8_t port, int index,
                     struct ibv_gid_entry *entry)
{
    return index < MOST_GIDS &&
           ibv.query_gid_ex(context, port, (uint32_t)index, entry, 0, sizeof *entry) == 0;
}

/* With partition 0, any will do. Full membership is preferred. */
static bool choose_pkey(struct ibv_context *context, struct rail *rail, int table_size,
                        uint16_t partition)
{
    uint16_t best = 0;
    for (int i = 0; i < table_size && !(best & FULL_MEMBER); i++) {
        __be16 entry;
        uint16_t pkey = ibv.query_pkey(context, rail->port, i, &entry) == 0 ? be16toh(entry) : 0;
        if (!(pkey & PARTITION) || (partition && (pkey & PARTITION) != partition) ||
            (best && !(pkey & FULL_MEMBER)))
            continue;
        rail->pkey = best = pkey;
        rail->pkey_index = (uint16_t)i;
    }
    return best;
}

static void read_port(struct rail *rail, const struct ibv_port_attr *port)
{
    rail->is_up = port->state == IBV_PORT_ACTIVE;
    rail->address.lid = rail->is_roce ? 0 : port->lid;
    rail->address.lmc = rail->is_roce ? 0 : port->lmc;
    rail->address.mtu = (uint8_t)min_size(port->active_mtu, IBV_MTU_4096);
}

static bool query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *port)
{
    /* The exported function takes the older, shorter structure. */
    *port = (struct ibv_port_attr){};
    return !(errno = ibv.query_port(context, number, (struct _compat_ibv_port_attr *)port));
}

static bool find_gid_again(struct rail *rail, int table_size)
{
    struct ibv_gid_entry entry;
    for (int i = 0; i < table_size; i++) {
        if (read_gid(rail->context, rail->port, i, &entry) &&
            (entry.gid_type == IBV_GID_TYPE_ROCE_V2) == rail->is_routable &&
            memcmp(&entry.gid, &rail->address.gid, sizeof entry.gid) == 0) {
            rail->gid_index = (uint8_t)i;
            return true;
        }
    }
    return false;
}

void rail_refresh(struct rail *rail)
{
    struct ibv_port_attr port;
    rail->is_up = false;
    if (!query_port(rail->context, rail->port, &port) || port.state != IBV_PORT_ACTIVE)
        return;
    read_port(rail, &port);
    rail->is_up = rail->is_roce
                      ? find_gid_again(rail, port.gid_tbl_len)
                      : choose_pkey(rail->context, rail, port.pkey_tbl_len, rail->pkey & PARTITION);
}

/* ---- RoCE ---- */

static enum fabric fabric_of(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return ROCE_IPV4;
    return IN6_IS_ADDR_LINKLOCAL(address) ? ROCE_LINK_LOCAL : ROCE_IPV6;
}

/* Equals go by address, because the order of the table differs from host to host. */
static bool is_better(const struct ibv_gid_entry *a, const struct ibv_gid_entry *b)
{
    enum fabric ours = fabric_of(ip_of(&a->gid)), theirs = fabric_of(ip_of(&b->gid));
    if (ours != theirs)
        return ours < theirs;
    if (a->gid_type != b->gid_type)
        return a->gid_type == IBV_GID_TYPE_ROCE_V2;
    return memcmp(&a->gid, &b->gid, sizeof a->gid) < 0;
}

static bool is_allowed(const struct net_choice *net, const struct ibv_gid_entry *entry)
{
    struct interface interface = { .address = *ip_of(&entry->gid) };
    if (net->ports[0] || !net->text[0])
        return true;
    if_indextoname(entry->ndev_ifindex, interface.name);
    return interface_is_chosen(net, &interface);
}

static bool judge_roce(const struct port_query *query, struct candidate *candidate)
{
    struct rail *rail = &candidate->rail;
    const struct net_choice *net = &query->settings->net;
    struct ibv_gid_entry best, entry;
    bool found = false;
    for (int i = 0; i < query->port.gid_tbl_len; i++) {
        if (read_gid(query->context, rail->port, i, &entry) && is_allowed(net, &entry) &&
            (!found || is_better(&entry, &best))) {
            best = entry;
            found = true;
        }
    }
    if (!found)
        return net->text[0] ? fail(false, "it has no GID on SKUA_NET=%s", net->text)
                            : fail(false, "it has no GID; give its interface an address");
    candidate->fabric = fabric_of(ip_of(&best.gid));
    rail->address.gid = best.gid;
    rail->gid_index = (uint8_t)best.gid_index;
    rail->is_routable = best.gid_type == IBV_GID_TYPE_ROCE_V2;
    for (size_t i = 0; i < query->interfaces.count; i++)
        if (IN6_ARE_ADDR_EQUAL(&query->interfaces.at[i].address, ip_of(&best.gid)))
            rail->prefix = (uint8_t)query->interfaces.at[i].prefix;
    return true;
}

/* ---- InfiniBand ---- */

static bool is_ipoib_of(const struct rail *rail, const char *interface)
{
    char device[PATH_MAX], path[2 * PATH_MAX], text[16];
    snprintf(path, sizeof path, "%s/device/net/%s/dev_port", rdma_device_path(rail->name, device),
             interface);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool matches = fgets(text, sizeof text, file) && strtoul(text, nullptr, 10) + 1 == rail->port;
    fclose(file);
    return matches;
}

static bool judge_infiniband(const struct port_query *query, struct candidate *candidate)
{
    struct rail *rail = &candidate->rail;
    const struct net_choice *net = &query->settings->net;
    bool allowed = net->ports[0] || !net->text[0];
    for (size_t i = 0; !allowed && i < query->interfaces.count; i++)
        allowed = interface_is_chosen(net, &query->interfaces.at[i]) &&
                  is_ipoib_of(rail, query->interfaces.at[i].name);
    if (!allowed)
        return fail(false, "it does not carry SKUA_NET=%s", net->text);

    struct ibv_gid_entry entry;
    if (!read_gid(query->context, rail->port, 0, &entry) || !rail->address.lid)
        return fail(false, "the subnet manager has given it no address");
    rail->address.gid = entry.gid;
    uint16_t partition = query->settings->pkey;
    if (choose_pkey(query->context, rail, query->port.pkey_tbl_len, partition))
        return true;
    return partition ? fail(false, "it is not in the partition SKUA_VERBS_PKEY=%#x", partition)
                     : fail(false, "it is in no partition");
}

/* ---- Any port ---- */

static unsigned speed_of(const struct ibv_port_attr *port)
{
    /* Each is given as one bit. */
    static const unsigned lanes[] = { 1, 4, 8, 12, 2 };
    static const unsigned rates[] = { 2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000 };
    size_t width = (size_t)ffs(port->active_width) - 1, rate = (size_t)ffs(port->active_speed) - 1;
    return width < COUNT_OF(lanes) && rate < COUNT_OF(rates) ? lanes[width] * rates[rate] : 0;
}

bool port_judge(struct port_query *query, struct candidate *candidate)
{
    struct rail *rail = &candidate->rail;
    struct ibv_port_attr *port = &query->port;
    if (candidate->place == SIZE_MAX)
        return fail(false, "SKUA_NET names other ports");
    if (candidate->device->transport_type != IBV_TRANSPORT_IB)
        return fail(false, "it is neither InfiniBand nor RoCE");
    if (!query_port(query->context, rail->port, port))
        return fail(false, "it cannot be queried: %m");
    rail->is_roce = port->link_layer == IBV_LINK_LAYER_ETHERNET;
    rail->needs_grh = rail->is_roce || port->flags & IBV_QPF_GRH_REQUIRED;
    rail->max_message = port->max_msg_sz;
    rail->prefix = SUBNET_PREFIX_BITS;
    read_port(rail, port);
    candidate->speed = speed_of(port);
    if (!rail->is_up)
        return fail(false, "it is in state %s; %s", ibv.port_state_str(port->state),
                    port->state == IBV_PORT_DOWN ? "check its link"
                                                 : "is a subnet manager running?");
    if (port->active_mtu < IBV_MTU_512)
        return fail(false, "its MTU is under 512 bytes");
    return (rail->is_roce ? judge_roce : judge_infiniband)(query, candidate);
}
