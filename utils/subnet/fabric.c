/* The commands that sweep the fabric. */
#include "utils/subnet/tool.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>

enum { HAS_EXTENDED_SPEEDS = 1 << 14 };

static uint32_t port_field(const skua_subnet_port *port, enum MAD_FIELDS field)
{
    return mad_get_field((void *)port->info, 0, field);
}

static uint32_t node_field(const skua_subnet_node *node, enum MAD_FIELDS field)
{
    return mad_get_field((void *)node->info, 0, field);
}

static const char *name_of(uint32_t code, const char *const *names, size_t count)
{
    return code < count && names[code] ? names[code] : "?";
}

static const char *type_of(const skua_subnet_node *node)
{
    static const char *const types[] = { [1] = "CA", "Switch", "Router" };
    return name_of(node_field(node, IB_NODE_TYPE_F), types, COUNT_OF(types));
}

static const char *width_of(const skua_subnet_port *port)
{
    static const char *const widths[] = {
        [1] = "1x", [2] = "4x", [4] = "8x", [8] = "12x", [16] = "2x"
    };
    return name_of(port_field(port, IB_PORT_LINK_WIDTH_ACTIVE_F), widths, COUNT_OF(widths));
}

static const char *speed_of(const skua_subnet_port *port)
{
    static const char *const plain[] = { [1] = "SDR", [2] = "DDR", [4] = "QDR" };
    static const char *const fast[] = { [1] = "FDR", [2] = "EDR", [4] = "HDR", [8] = "NDR" };
    const skua_subnet_port *end_port = port->node->is_switch ? port->node->ports : port;
    uint32_t extended = port_field(port, IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
    if (extended && port_field(end_port, IB_PORT_CAPMASK_F) & HAS_EXTENDED_SPEEDS)
        return name_of(extended, fast, COUNT_OF(fast));
    return name_of(port_field(port, IB_PORT_LINK_SPEED_ACTIVE_F), plain, COUNT_OF(plain));
}

/* ---- Text ---- */

static void print_name(const skua_subnet_node *node)
{
    json_t *description = json_description(node->description);
    printf("%s 0x%016" PRIx64 " \"%s\"", type_of(node), node->guid, json_string_value(description));
    json_decref(description);
}

static void print_node(const skua_subnet_node *node)
{
    char route[SKUA_SUBNET_ROUTE_TEXT_SIZE];
    print_name(node);
    printf(" ports %u route %s\n", node->last_port, skua_subnet_route_format(&node->route, route));
    for (const skua_subnet_port *port = node->ports; port <= node->ports + node->last_port;
         port++) {
        if (!port->known)
            continue;
        printf("  [%u]", port->number);
        if (!node->is_switch || !port->number)
            printf(" guid 0x%016" PRIx64 " lid %u lmc %u", port->guid, port->lid, port->lmc);
        if (port->peer) {
            printf(" %s %s to ", width_of(port), speed_of(port));
            print_name(port->peer->node);
            printf(" [%u] lid %u", port->peer->number, port->peer->lid);
        }
        puts(port->number && !port->peer ? " no link" : "");
    }
}

/* ---- JSON ---- */

static json_t *json_port(const skua_subnet_port *port)
{
    const skua_subnet_port *peer = port->peer;
    return json_pack(
        "{si so si si ss? ss? so?}", "PortNum", port->number, "PortGuid", json_guid(port->guid),
        "Lid", port->lid, "LMC", port->lmc, "Width", peer ? width_of(port) : nullptr, "Speed",
        peer ? speed_of(port) : nullptr, "Peer",
        peer ? json_pack("{so si}", "Guid", json_guid(peer->node->guid), "PortNum", peer->number)
             : nullptr);
}

static void report_node(const skua_subnet_node *node)
{
    char route[SKUA_SUBNET_ROUTE_TEXT_SIZE];
    json_t *ports = json_array();
    for (unsigned i = 0; i <= node->last_port; i++)
        if (node->ports[i].known && json_array_append_new(ports, json_port(&node->ports[i])))
            errx(EXIT_FAILURE, "out of memory");
    report_record();
    report_fields(node->info, IB_NODE_FIRST_F, IB_NODE_LAST_F);
    report_description(node->description);
    report_json("Route", json_string(skua_subnet_route_format(&node->route, route)));
    report_json("Ports", ports);
}

/* ---- Graphviz ---- */

static void draw_node(const skua_subnet_node *node)
{
    json_t *description = json_description(node->description);
    printf("  \"0x%016" PRIx64 "\" [shape=%s, label=\"", node->guid,
           node->is_switch ? "box" : "ellipse");
    /* A label has both backslash escapes and entities. */
    for (const char *at = json_string_value(description); at && *at; at++)
        printf(*at == '&' ? "%camp;" : *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    printf("\\n0x%016" PRIx64 "\"];\n", node->guid);
    json_decref(description);

    for (const skua_subnet_port *port = node->ports; port <= node->ports + node->last_port;
         port++) {
        const skua_subnet_port *peer = port->peer;
        if (peer &&
            (peer->node == node ? peer->number >= port->number : peer->node->guid > node->guid))
            printf("  \"0x%016" PRIx64 "\" -- \"0x%016" PRIx64
                   "\" [taillabel=%u, headlabel=%u, tooltip=\"%s %s\"];\n",
                   node->guid, peer->node->guid, port->number, peer->number, width_of(port),
                   speed_of(port));
    }
}

/* ---- Commands ---- */

static void warn_of_faults(const skua_subnet_fabric *fabric)
{
    if (fabric->faults)
        warnx("the sweep is incomplete (SMPs that failed: %zu). First, %s", fabric->faults,
              fabric->first_fault);
}

void run_discover(const struct arguments *arguments)
{
    skua_subnet_fabric *fabric;
    check(skua_subnet_discover(subnet(), false, &fabric, nullptr, nullptr));
    report_begin(arguments, REPORT_LIST);
    if (arguments->dot)
        puts("graph fabric {");
    for (size_t i = 0; i < fabric->node_count; i++)
        (arguments->json ? report_node : arguments->dot ? draw_node : print_node)(fabric->nodes[i]);
    if (arguments->dot)
        puts("}");
    report_end();

    bool incomplete = fabric->faults;
    warn_of_faults(fabric);
    skua_subnet_fabric_free(fabric);
    if (incomplete)
        exit(EXIT_FAILURE);
}

static volatile sig_atomic_t stopping;

static void stop(UNUSED int number)
{
    stopping = true;
}

static void announce(const skua_subnet_fabric *fabric)
{
    skua_subnet_info local;
    skua_subnet_get_info(subnet(), &local);
    printf("serving %zu nodes at LID %u\n", fabric->node_count, local.lid);
    fflush(stdout);
    if (local.lid != local.sm_lid)
        warnx("ports send their queries to LID %u; point them here with --sa-lid %u", local.sm_lid,
              local.lid);
}

/* Queries are answered from the old picture while the new one is swept. */
static void resweep(const struct arguments *arguments, skua_subnet_fabric **fabric)
{
    skua_subnet_fabric *fresh;
    if (skua_subnet_discover(subnet(), true, &fresh, nullptr, nullptr)) {
        warnx("%s", skua_subnet_last_error());
        return;
    }
    warn_of_faults(fresh);
    check(skua_subnet_serve(subnet(), fresh, arguments->user_rmpp));
    skua_subnet_fabric_free(*fabric);
    *fabric = fresh;
}

void run_serve(const struct arguments *arguments)
{
    static skua_subnet_fabric *fabric; /* The handle borrows it to the end. */
    check(skua_subnet_discover(subnet(), true, &fabric, nullptr, nullptr));
    check(skua_subnet_serve(subnet(), fabric, arguments->user_rmpp));
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    resweep(arguments, &fabric); /* Serving has changed this port's capabilities. */
    announce(fabric);

    for (nsec_t swept = clock_now(); !stopping;) {
        skua_subnet_wait(subnet(), 200 * MSEC); /* Another thread may be the one to get a signal. */
        if (clock_now() - swept >= arguments->resweep) {
            resweep(arguments, &fabric);
            swept = clock_now();
        }
    }
}
