#include "ptl_ips/settings.h"

#include "base/error.h"
#include "base/rdma_devices.h"
#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(sizeof(struct ips_settings) <= sizeof(struct setting_values), "the values must fit");

static bool parse_interface(char *text, struct net_choice *net)
{
    if (net->text[0])
        return fail(false, "%s and %s are no RDMA devices, and only one interface can be named",
                    net->text, text);
    if (snprintf(net->text, sizeof net->text, "%s", text) >= (int)sizeof net->text)
        return fail(false, "too long for an interface or a subnet");
    char *prefix = text;
    strsep(&prefix, "/");
    net->subnet[10] = net->subnet[11] = 0xff;
    bool v4 = inet_pton(AF_INET, text, &net->subnet[12]) == 1;
    net->is_subnet = v4 || inet_pton(AF_INET6, text, net->subnet) == 1;
    uint64_t most = v4 ? 32 : 128, bits = most;
    if (prefix && (!net->is_subnet || !setting_read_number(&prefix, most, &bits) || *prefix))
        return fail(false, "expected an interface such as eth0, or a subnet such as 10.1.0.0/16");
    net->prefix = (unsigned)(128 - most + bits);
    return true;
}

static bool parse_net(UNUSED const struct setting *row, char *text, void *field)
{
    struct net_choice *net = field;
    if (strcasecmp(text, "auto") == 0)
        return true;
    for (char *rest, *name = strtok_r(text, ", \t", &rest); name;
         name = strtok_r(nullptr, ", \t", &rest)) {
        size_t used = strlen(net->ports);
        if (rdma_device_exists(name))
            snprintf(net->ports + used, sizeof net->ports - used, "%s,", name);
        else if (!parse_interface(name, net))
            return false;
    }
    return true;
}

static bool parse_pkey(UNUSED const struct setting *row, char *text, void *field)
{
    enum { PARTITION = 0x7fff };
    if (strcasecmp(text, "auto") == 0)
        return true;
    char *end;
    unsigned long pkey = strtoul(text, &end, 16);
    *(uint16_t *)field = (uint16_t)(pkey & PARTITION);
    return (isxdigit((unsigned char)*text) && !*end && pkey <= UINT16_MAX && pkey & PARTITION) ||
           fail(false, "expected auto, or a P_Key such as 0x8010");
}

static bool parse_timeout(const struct setting *row, char *text, void *field)
{
    nsec_t *timeout = field;
    uint64_t seconds;
    if (strcasecmp(text, "never") == 0)
        *timeout = NEVER;
    else if (setting_read_number(&text, row->max, &seconds) && seconds && !*text)
        *timeout = seconds * SEC;
    else
        return fail(false, "expected never, or whole seconds from 1 to %" PRIu64, row->max);
    return true;
}

static bool parse_ports(UNUSED const struct setting *row, char *text, void *field)
{
    if (strcasecmp(text, "any") == 0)
        return true;
    uint64_t first = 0;
    bool valid = setting_read_number(&text, UINT16_MAX, &first);
    uint64_t last = first;
    if (valid && *text == '-') {
        text++;
        valid = setting_read_number(&text, UINT16_MAX, &last);
    }
    *(struct port_range *)field = (struct port_range){ (uint16_t)first, (uint16_t)last };
    return (valid && !*text && first && first <= last) ||
           fail(false, "expected any, a port, or a range such as 50000-50099");
}

const struct setting ips_setting_table[] = {
    { .name = "SKUA_NET",
      .initial = "auto",
      .help = "The network to use: an interface (eth1), an address or a subnet (10.1.0.0/16, "
              "fd00::/64), or RDMA ports (mlx5_0:1,mlx5_1), or both. With auto, the nearest "
              "RDMA ports are used, and peers try each address of this host.",
      .parse = parse_net,
      .offset = offsetof(struct ips_settings, net) },
    { .name = "SKUA_NET_TIMEOUT",
      .initial = "60",
      .help = "Seconds of silence after which a peer on the network counts as dead, or never.",
      .parse = parse_timeout,
      .max = 1000000,
      .offset = offsetof(struct ips_settings, net_timeout) },
    { .name = "SKUA_VERBS_PKEY",
      .initial = "auto",
      .help = "The InfiniBand partition, in hex. With auto, the first of which the port is a full "
              "member.",
      .parse = parse_pkey,
      .offset = offsetof(struct ips_settings, pkey) },
    { .name = "SKUA_UDP_PORTS",
      .initial = "any",
      .help = "The UDP ports that endpoints may take, one each: a port, or a range such as "
              "50000-50099.",
      .parse = parse_ports,
      .offset = offsetof(struct ips_settings, udp_ports) },
    { .name = "SKUA_UDP_BUFFER",
      .initial = "4194304",
      .help = "Bytes of socket buffer to ask for. The kernel grants up to net.core.rmem_max.",
      .parse = setting_count,
      .max = 512UL * MIB,
      .offset = offsetof(struct ips_settings, udp_buffer) },
    { .name = "SKUA_UDP_OFFLOAD",
      .initial = "1",
      .help =
          "0 does without the kernel's UDP segmentation and receive offload, for a faulty driver.",
      .parse = setting_switch,
      .offset = offsetof(struct ips_settings, udp_offload) },
    { .name = "SKUA_RDMA_PAIRS",
      .initial = "256",
      .help = "The most connected queue pairs that an endpoint keeps to its peers, and the most "
              "that it accepts from them. Other peers' data is copied. 0 turns RDMA off.",
      .parse = setting_count,
      .max = 1000000,
      .offset = offsetof(struct ips_settings, rdma_pairs) },
    {},
};
