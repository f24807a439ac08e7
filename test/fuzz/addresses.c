/* Fuzzes addresses: the bytes given to skua_connect, and the LIDs, GIDs and routes that users type.
 * A seccomp filter stands in for every call that would connect or send, so nothing leaves. */
#include "psm/ptl.h"
#include "ptl_ips/verbs/verbs.h"
#include "test/fuzz/fuzz.h"
#include "utils/subnet/tool.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <setjmp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, skip, otherwise) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip, otherwise)
#define ANSWER(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))

static skua_ep *ep;
static jmp_buf refused;

/* Packets are lost, every IP address has a route, and no Unix socket listens. */
static void stand_in_for_the_network(void)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        SKIP_IF(SYS_sendto, 2, 0),
        SKIP_IF(SYS_sendmsg, 1, 0),
        SKIP_IF(SYS_sendmmsg, 0, 1),
        ANSWER(ENOBUFS),
        SKIP_IF(SYS_connect, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        LOAD(args[2]),
        SKIP_IF(sizeof(struct sockaddr_in), 1, 0),
        SKIP_IF(sizeof(struct sockaddr_in6), 0, 1),
        ANSWER(0),
        ANSWER(ECONNREFUSED),
    };
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){ COUNT_OF(steps), steps }) == 0);
}

static void connect_to_bytes(void)
{
    skua_addr *addr = allocate(sizeof *addr);
    take_bytes(addr, sizeof *addr);
    skua_epaddr *peer;
    explain("%s", "");
    skua_err err = skua_connect(ep, addr, &peer);
    free(addr);
    if (err) {
        require((err == SKUA_ERR_ARGUMENT || err == SKUA_ERR_UNREACHABLE) && *skua_last_error());
        return;
    }
    /* Nobody else answers, so every path is tried and the peer is then given up. */
    bool is_self = skua_epaddr_epid(peer) == skua_ep_epid(ep);
    for (unsigned polls = 0; !is_self && !skua_epaddr_error(peer); polls++) {
        require(polls < 100);
        let_time_pass(200 * MSEC);
        poll_thoroughly(ep);
    }
    skua_disconnect(peer, 0);
}

/* Nobody asks the subnet about the ports that an address names. */
void *__wrap_route_to(void);
void *__wrap_route_to(void)
{
    return nullptr;
}

static void find_verbs_paths(void)
{
    static struct verbs verbs;
    static const enum host_kind kinds[] = { HOST_LID, HOST_IPV4, HOST_IPV6 };
    verbs.kind = kinds[take_below(COUNT_OF(kinds))];
    verbs.rail_count = 1 + take_below(MAX_RAILS);
    for (size_t i = 0; i < verbs.rail_count; i++) {
        verbs.rails[i].is_up = take_byte() % 4;
        verbs.rails[i].prefix = take_below(129);
    }
    struct ptl_addr *addr = allocate(sizeof *addr);
    take_bytes(addr, sizeof *addr);
    struct path paths[MAX_PATHS];
    char name[PATH_NAME_SIZE];
    for (size_t count = paths_find(&verbs.link, addr, paths); count--;) {
        paths_detour(&verbs.link, &paths[count]);
        paths_name(&paths[count], name);
    }
    free(addr);
}

static void parse_route(const char *text)
{
    skua_subnet_route route, again;
    char formatted[SKUA_SUBNET_ROUTE_TEXT_SIZE];
    if (skua_subnet_route_parse(&route, text))
        return;
    require(!skua_subnet_route_parse(&again, skua_subnet_route_format(&route, formatted)));
    require(route.hops == again.hops && memcmp(route.ports, again.ports, route.hops + 1U) == 0);
}

[[noreturn]] void __wrap_errx(int status, const char *format, ...);
void __wrap_errx(int status, UNUSED const char *format, ...)
{
    require(status == EXIT_USAGE);
    longjmp(refused, 1);
}

static void parse_operand(const char *text)
{
    static skua_subnet_path_query query;
    static uint8_t bytes[8];
    query = (skua_subnet_path_query){};
    if (!setjmp(refused)) {
        parse_address(text, &query);
        require(query.dlid ? query.dlid <= IB_MAX_UCAST_LID : query.dgid.guid != 0);
    }
    if (!setjmp(refused))
        parse_bytes(text, bytes, sizeof bytes);
}

static void parse_text(void)
{
    char *text = take_text();
    parse_route(text);
    parse_operand(text);
    free(text);
}

void fuzz_prepare(void)
{
    ep = open_endpoint("self,shm,udp", "SKUA_NET_TIMEOUT=1");
    stand_in_for_the_network();
}

void fuzz_run(void)
{
    static void (*const ways[])(void) = { parse_text, connect_to_bytes, find_verbs_paths };
    ways[take_below(COUNT_OF(ways))]();
}
