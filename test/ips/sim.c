#include "test/ips/sim.h"

#include "ptl_ips/wire.h"
#include <stdio.h>
#include <string.h>

struct packet {
    struct timer timer;
    struct list in_inbox;
    struct node *from, *to;
    size_t size;
    bool bounced;
    alignas(WIRE_ALIGN) uint8_t bytes[];
};

struct sim sim;
static unsigned sim_seed;

void sim_check(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s, at %.6f s of seed %u with TEST_SEED=%u\n", what, (double)sim.now / SEC,
            sim_seed, test_seed());
    abort();
}

static struct node *node_of(struct datalink *link)
{
    return container_of(link, struct node, link);
}

static bool happens(unsigned percent)
{
    return percent && rng_below(&sim.rng, 100) < percent;
}

/* ---- The network ---- */

static void launch(struct node *from, struct node *to, const void *bytes, size_t size, nsec_t at,
                   bool bounced)
{
    struct packet *packet = malloc(sizeof *packet + size);
    sim_check(packet, "out of memory");
    *packet = (struct packet){ .from = from, .to = to, .size = size, .bounced = bounced };
    memcpy(packet->bytes, bytes, size);
    sim_check(timers_add(&sim.packets, &packet->timer), "out of memory");
    timers_set(&sim.packets, &packet->timer, at);
}

void sim_inject(struct node *to, const struct node *from, const void *bytes, size_t size,
                bool bounced)
{
    launch((struct node *)from, to, bytes, size, sim.now, bounced);
}

static void carry(struct node *from, const struct path *path, const void *bytes, size_t size)
{
    struct weather *weather = &sim.weather;
    struct node *to = &sim.nodes[path->words[0]];
    if (weather->tap)
        weather->tap(path, bytes, size);
    bool chosen = weather->drop_mask & 1;
    weather->drop_mask >>= 1;
    if (chosen || weather->cut || happens(weather->loss) ||
        (weather->hidden_mtu && size > weather->hidden_mtu))
        return;
    nsec_t wait = to->wire_free - earlier(to->wire_free, sim.now);
    if (weather->rate > 0 && (double)wait * weather->rate > (double)weather->queue) {
        sim.overflows++;
        return;
    }
    /* A nanosecond apart at least, so that packets keep their order. */
    to->wire_free = sim.now + wait + 1;
    if (weather->rate > 0)
        to->wire_free += (nsec_t)((double)size / weather->rate);
    for (int copies = 1 + happens(weather->repeats); copies; copies--)
        launch(from, to, bytes, size,
               to->wire_free + weather->delay + rng_below(&sim.rng, weather->jitter), false);
}

static void land(struct packet *packet)
{
    timers_remove(&sim.packets, &packet->timer);
    struct node *to = packet->to;
    if (to->ptl) {
        list_append(&to->inbox, &packet->in_inbox);
        node_wake(to);
        return;
    }
    if (!packet->bounced)
        launch(to, packet->from, packet->bytes, min_size(packet->size, 64),
               sim.now + sim.weather.delay, true);
    free(packet);
}

/* ---- The link ---- */

static nsec_t read_clock(struct datalink *link)
{
    return sim.now + node_of(link)->skew;
}

/* An address lists node numbers, each plus 1. */
static size_t find_paths(UNUSED struct datalink *link, const struct ptl_addr *addr,
                         struct path paths[MAX_PATHS])
{
    uint32_t numbers[MAX_PATHS];
    memcpy(numbers, addr->network, sizeof numbers);
    size_t count = 0;
    for (; count < MAX_PATHS && numbers[count]; count++)
        paths[count] = (struct path){ { numbers[count] - 1 } };
    return count;
}

static size_t packet_size(UNUSED struct datalink *link, UNUSED const struct path *path)
{
    return sim.weather.mtu;
}

static void name_path(const struct path *path, char name[PATH_NAME_SIZE])
{
    snprintf(name, PATH_NAME_SIZE, "node %u", path->words[0]);
}

static enum departure send_train(struct datalink *link, const struct path *to,
                                 const struct train *train)
{
    sim_check(train->size <= link->max_train &&
                  train->size <= link->max_packets * train->packet_size,
              "a train is too long");
    if (min_size(train->size, train->packet_size) > sim.weather.mtu)
        return LINK_NARROW;
    if (happens(sim.weather.busy))
        return LINK_BUSY;
    static uint8_t bytes[WIRE_MAX_PACKET];
    size_t size = 0;
    for (size_t i = 0; i < train->part_count && !node_of(link)->crashing; i++) {
        const struct iovec *part = &train->parts[i];
        sim_check(size + part->iov_len <= train->packet_size, "a part lies in two packets");
        memcpy(bytes + size, part->iov_base, part->iov_len);
        size += part->iov_len;
        if (size == train->packet_size || i + 1 == train->part_count) {
            carry(node_of(link), to, bytes, size);
            size = 0;
        }
    }
    return DEPARTED;
}

static bool receive(struct datalink *link, struct arrival *arrival)
{
    struct node *node = node_of(link);
    free(node->current);
    node->current = nullptr;
    if (list_empty(&node->inbox))
        return false;
    struct packet *packet = node->current = container_of(node->inbox.next, struct packet, in_inbox);
    list_remove(&packet->in_inbox);
    *arrival = (struct arrival){
        { { (uint32_t)(packet->from - sim.nodes) } }, packet->bytes, packet->size, packet->bounced
    };
    return true;
}

static bool step(nsec_t until);

static void wait_for_packet(struct datalink *link, nsec_t until)
{
    struct node *node = node_of(link);
    if (node->crashing)
        node->skew = max_size(node->skew, until - earlier(until, sim.now));
    else
        while (list_empty(&node->inbox) && step(until))
            continue;
}

static void watch(struct datalink *link, bool watched)
{
    link->watched = watched;
}

static void close_link(struct datalink *link)
{
    struct node *node = node_of(link);
    free(node->current);
    list_each (item, &node->inbox)
        free(container_of(item, struct packet, in_inbox));
}

static const struct datalink_ops link_ops = { .now = read_clock,
                                              .paths = find_paths,
                                              .packet_size = packet_size,
                                              .name = name_path,
                                              .send = send_train,
                                              .receive = receive,
                                              .watch = watch,
                                              .wait = wait_for_packet,
                                              .close = close_link };

/* ---- Nodes ---- */

void node_start(struct node *node)
{
    static const struct ptl_ops ops = { .name = "sim", IPS_OPS };
    *node = (struct node){
        .link = { &link_ops, .fd = -1, .max_train = 65507, .max_packets = TRAIN_MAX_PACKETS,
                  .capacity = 260UL * KIB },
        .addr.epid = rng_bits(&sim.rng),
        .timer = node->timer,
    };
    list_init(&node->inbox);
    list_init(&node->peers);
    uint32_t number = (uint32_t)(node - sim.nodes) + 1;
    memcpy(node->addr.network, &number, sizeof number);
    uint64_t chance[4];
    for (size_t i = 0; i < COUNT_OF(chance); i++)
        chance[i] = rng_bits(&sim.rng);
    memcpy(node->addr.secret, chance + 2, SKUA_KEY_SIZE);
    struct ips_settings settings = { .net_timeout = sim.patience };
    struct ptl_params params = { .own = &settings, .addr = &node->addr };
    sim_check(!ips_open(&ops, &params, &node->link, (uint8_t *)chance, &node->ptl), "cannot open");
    node->ptl->port = (struct port *)node;
}

void node_close(struct node *node)
{
    node->stopped = true;
    engine_forget_peers(node);
    ips_close(node->ptl);
    node->ptl = nullptr;
}

void node_crash(struct node *node)
{
    node->crashing = true;
    node_close(node);
}

void node_wake(struct node *node)
{
    if (node->timer.at > sim.now)
        timers_set(&sim.wakes, &node->timer, sim.now);
}

static nsec_t run_node(struct node *node)
{
    if (!node->ptl || node->stopped)
        return NEVER;
    if (node->away)
        return ips_tend(node->ptl);
    ips_poll(node->ptl, true);
    engine_feed(node);
    return list_empty(&node->inbox) ? ips_arm(node->ptl) : 0;
}

struct search {
    const char *name;
    uint64_t value;
};

static void note_counter(void *context, UNUSED const char *transport, const char *name,
                         uint64_t value)
{
    struct search *search = context;
    if (strncmp(name, search->name, strlen(search->name)) == 0)
        search->value += value;
}

uint64_t node_counter(const struct node *node, const char *name)
{
    struct search search = { name, 0 };
    ips_counters(node->ptl, note_counter, &search);
    return search.value;
}

/* ---- Time ---- */

/* Returns false, with the clock at `until`, if nothing happens before then. */
static bool step(nsec_t until)
{
    nsec_t packet_at = timers_next(&sim.packets), wake_at = timers_next(&sim.wakes);
    nsec_t next = earlier(packet_at, wake_at);
    sim.now = max_size(sim.now, earlier(next, until));
    if (next > until)
        return false;
    if (packet_at <= wake_at) {
        land(container_of(sim.packets.heap[0], struct packet, timer));
    } else {
        struct node *node = container_of(sim.wakes.heap[0], struct node, timer);
        timers_set(&sim.wakes, &node->timer, max_size(run_node(node), sim.now + 100));
    }
    return true;
}

void sim_run(nsec_t time)
{
    for (nsec_t until = sim.now + time; step(until);)
        continue;
}

bool sim_settle(nsec_t limit)
{
    nsec_t deadline = sim.now + limit;
    for (size_t settled = 0; settled < sim.node_count;) {
        if (sim.now >= deadline)
            return false;
        sim_run(10 * USEC + (sim.now + limit - deadline) / 64);
        for (settled = 0; settled < sim.node_count && engine_is_settled(&sim.nodes[settled]);)
            settled++;
    }
    return true;
}

void sim_begin(size_t nodes, unsigned seed)
{
    sim_seed = seed;
    sim = (struct sim){ .now = SEC,
                        .patience = 60 * SEC,
                        .weather = { .delay = 5 * USEC, .mtu = 1472 },
                        .rng = rng_make(seed),
                        .nodes = calloc(nodes, sizeof *sim.nodes),
                        .node_count = nodes };
    for (size_t i = 0; i < nodes; i++) {
        sim_check(sim.nodes && timers_add(&sim.wakes, &sim.nodes[i].timer), "out of memory");
        node_start(&sim.nodes[i]);
    }
}

void sim_end(void)
{
    for (size_t i = 0; i < sim.node_count; i++)
        if (sim.nodes[i].ptl)
            node_crash(&sim.nodes[i]);
    for (size_t i = 0; i < sim.packets.count; i++)
        free(container_of(sim.packets.heap[i], struct packet, timer));
    timers_fini(&sim.packets);
    timers_fini(&sim.wakes);
    free(sim.nodes);
}
