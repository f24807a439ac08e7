/* Devices, ports, memory and address handles. */
#include "test/verbs/stand_in/stand_in.h"

#include "base/rdma_devices.h"
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TABLE_SIZE = 8, LINE_SIZE = 128, MOST_DEVICES = 16 };

void require(bool holds, const char *rule)
{
    if (holds)
        return;
    fprintf(stderr, "the stand-in for libibverbs requires that %s\n", rule);
    abort();
}

void record(const char *format, ...)
{
    const char *path = getenv("STAND_IN_LOG");
    FILE *log = path ? fopen(path, "ae") : nullptr;
    if (!log)
        return;
    va_list args;
    va_start(args, format);
    vfprintf(log, format, args);
    va_end(args);
    fclose(log);
}

void record_address(const char *what, const struct ibv_ah_attr *attr)
{
    record("%s dlid=%u sl=%u rate=%u path_bits=%u global=%u gid_index=%u\n", what, attr->dlid,
           attr->sl, attr->static_rate, attr->src_path_bits, attr->is_global, attr->grh.sgid_index);
}

void *make_object(struct ibv_context *context, size_t size)
{
    void *object = calloc(1, size);
    require(object, "there is memory");
    context_of(context)->objects++;
    return object;
}

int free_object(struct ibv_context *context, void *object)
{
    context_of(context)->objects--;
    free(object);
    return 0;
}

/* ---- Attributes ---- */

/* The text after the index'th NAME=, or with an index of -1, the last. */
static bool find_line(const struct ibv_context *context, const char *name, int index,
                      char value[LINE_SIZE])
{
    char text[4096];
    ssize_t size = pread(context->cmd_fd, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    int count = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strcmp(strsep(&line, "="), name) == 0 && line && (count++ == index || index < 0))
            snprintf(value, LINE_SIZE, "%s", line);
    return count && count > index;
}

uint64_t attribute(const struct ibv_context *context, const char *name, uint64_t otherwise)
{
    char value[LINE_SIZE];
    return find_line(context, name, -1, value) ? strtoull(value, nullptr, 0) : otherwise;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    *attr = (struct ibv_device_attr){
        .phys_port_cnt = 1,
        .max_mr_size = attribute(context, "max_mr_size", UINT64_MAX),
        .max_qp = 1024,
        .max_mr = 1024,
        .max_qp_rd_atom = (int)attribute(context, "max_qp_rd_atom", 16),
        .max_qp_init_rd_atom = (int)attribute(context, "max_qp_init_rd_atom", 16),
        .max_qp_wr = (int)attribute(context, "max_qp_wr", 16384),
        .max_cqe = (int)attribute(context, "max_cqe", 65536),
        .max_sge = (int)attribute(context, "max_sge", 16),
        .max_ah = (int)attribute(context, "max_ah", 65536),
    };
    return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t number,
                    struct _compat_ibv_port_attr *older)
{
    require(number == 1, "the port exists");
    uint16_t lid = (uint16_t)attribute(context, "lid", 0);
    struct ibv_port_attr port = {
        .state = (enum ibv_port_state)attribute(context, "state", IBV_PORT_ACTIVE),
        .active_mtu = (enum ibv_mtu)attribute(context, "mtu", IBV_MTU_4096),
        .gid_tbl_len = TABLE_SIZE,
        .pkey_tbl_len = TABLE_SIZE,
        .max_msg_sz = 1U << 30,
        .lid = lid,
        .lmc = (uint8_t)attribute(context, "lmc", 0),
        .active_width = 2,
        .active_speed = (uint8_t)attribute(context, "speed", 32),
        .link_layer = lid ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
        .flags = attribute(context, "grh_required", 0) ? IBV_QPF_GRH_REQUIRED : 0,
    };
    memcpy(older, &port, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, UNUSED uint8_t number, int index, __be16 *pkey)
{
    char value[LINE_SIZE];
    bool listed = find_line(context, "pkey", index, value);
    *pkey = htobe16(listed ? (uint16_t)strtoul(value, nullptr, 0) : index ? 0 : 0xffff);
    return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the library's own name. */
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
    require(!flags && size == sizeof *entry && index < TABLE_SIZE, "a GID query is valid");
    char value[LINE_SIZE];
    *entry = (struct ibv_gid_entry){ .gid_index = index, .port_num = number };
    if (!find_line(context, "gid", (int)index, value) ||
        inet_pton(AF_INET6, value + 2, &entry->gid) != 1)
        return ENODATA;
    entry->gid_type = (uint32_t)(value[0] - '0');
    return 0;
}

/* ---- Devices ---- */

struct ibv_device **(ibv_get_device_list)(int *count)
{
    require(!count, "no count is wanted");
    static struct ibv_device devices[MOST_DEVICES];
    char pattern[PATH_MAX];
    glob_t found;
    if (glob(rdma_device_path("*", pattern), GLOB_ERR, nullptr, &found))
        return nullptr;
    struct ibv_device **list = calloc(MOST_DEVICES + 1, sizeof(struct ibv_device *));
    for (size_t i = 0; list && i < min_size(found.gl_pathc, MOST_DEVICES); i++) {
        list[i] = &devices[i];
        if (!list[i]->name[0])
            snprintf(list[i]->name, sizeof list[i]->name, "%s", basename(found.gl_pathv[i]));
    }
    globfree(&found);
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

static int open_file(const struct ibv_device *device, const char *name)
{
    char directory[PATH_MAX], path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", rdma_device_path(device->name, directory), name);
    return open(path, O_RDWR | O_CLOEXEC);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct context *context = malloc(sizeof *context);
    require(context, "there is memory");
    *context = (struct context){ .public = { .device = device,
                                             .ops = queue_ops,
                                             .cmd_fd = open_file(device, "attributes"),
                                             .async_fd = open_file(device, "events") } };
    list_init(&context->regions);
    if (context->public.cmd_fd >= 0 && context->public.async_fd >= 0)
        return &context->public;
    int error = errno;
    ibv_close_device(&context->public);
    errno = error;
    return nullptr;
}

int ibv_close_device(struct ibv_context *context)
{
    require(!context_of(context)->objects, "a context outlives its objects");
    require(!context_of(context)->unacknowledged, "every event is acknowledged");
    close(context->cmd_fd);
    close(context->async_fd);
    free(context);
    return 0;
}

static thread_local struct context *last_to_report;

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    uint8_t type;
    if (read(context->async_fd, &type, 1) != 1)
        return -1;
    *event = (struct ibv_async_event){ .element.port_num = 1, .event_type = type };
    last_to_report = context_of(context);
    last_to_report->unacknowledged++;
    return 0;
}

void ibv_ack_async_event(UNUSED struct ibv_async_event *event)
{
    last_to_report->unacknowledged--;
}

/* As on a kernel that does not copy pinned pages for a child. */
static enum ibv_fork_status fork_status;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return fork_status;
}

int ibv_fork_init(void)
{
    fork_status = IBV_FORK_ENABLED;
    return 0;
}

const char *ibv_port_state_str(enum ibv_port_state state)
{
    return state == IBV_PORT_DOWN ? "down" : "init";
}

/* ---- Memory ---- */

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = make_object(context, sizeof *pd);
    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return free_object(pd->context, pd);
}

pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

void *find_registered(struct ibv_context *context, const struct ibv_sge *part, int access)
{
    list_each (link, &context_of(context)->regions) {
        const struct region *region = container_of(link, struct region, link);
        uint64_t offset = part->addr - region->iova;
        if (region->public.lkey == part->lkey && !(access & ~region->access) &&
            offset <= region->public.length && part->length <= region->public.length - offset)
            return (char *)region->public.addr + offset;
    }
    return nullptr;
}

/* Keys are reused at once, as a device is free to do. */
static uint32_t least_free_key(const struct context *context)
{
    uint32_t key = 1;
    list_each (link, &context->regions)
        key += container_of(link, struct region, link)->public.lkey == key;
    return key;
}

static void add_in_order(struct context *context, struct region *region)
{
    struct list *before = context->regions.next;
    for (uint32_t key = 1; key < region->public.lkey; key++)
        before = before->next;
    list_append(before, &region->link);
}

struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd * pd, void *base, size_t size, uint64_t iova,
                                 int access)
{
    struct context *context = context_of(pd->context);
    require(fork_status == IBV_FORK_ENABLED, "ibv_fork_init comes before any registration");
    require((iova ^ (uintptr_t)base) % (size_t)getpagesize() == 0, "an iova keeps the page offset");
    require(!(access & IBV_ACCESS_REMOTE_WRITE) || access & IBV_ACCESS_LOCAL_WRITE,
            "remote writes come with local ones");
    require(size <= attribute(pd->context, "max_mr_size", UINT64_MAX), "max_mr_size is kept to");
    if (context->pinned + size > attribute(pd->context, "max_pinned", SIZE_MAX)) {
        errno = ENOMEM;
        return nullptr;
    }
    struct region *region = make_object(pd->context, sizeof *region);
    pthread_mutex_lock(&regions_lock);
    uint32_t key = least_free_key(context);
    *region = (struct region){ { pd->context, pd, base, size, .lkey = key, .rkey = key },
                               .iova = iova,
                               .access = access };
    add_in_order(context, region);
    pthread_mutex_unlock(&regions_lock);
    context->pinned += size;
    return &region->public;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd * pd, void *base, size_t size, int access)
{
    return (ibv_reg_mr_iova)(pd, base, size, (uintptr_t)base, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    context_of(mr->context)->pinned -= mr->length;
    pthread_mutex_lock(&regions_lock);
    list_remove(&container_of(mr, struct region, public)->link);
    pthread_mutex_unlock(&regions_lock);
    return free_object(mr->context, mr);
}

/* ---- Address handles ---- */

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_gid_entry source;
    require(attr->port_num == 1, "an address names its port");
    require(attr->is_global || attribute(pd->context, "lid", 0), "a RoCE address is global");
    require(attr->is_global || !attribute(pd->context, "grh_required", 0),
            "an address is global if its port asks for that");
    errno = ibv_query_gid_ex(pd->context, 1, attr->grh.sgid_index, &source, 0);
    if (context_of(pd->context)->handles == attribute(pd->context, "max_ah", UINT_MAX))
        errno = ENOMEM;
    if (errno)
        return nullptr;
    struct handle *handle = make_object(pd->context, sizeof *handle);
    *handle = (struct handle){ { pd->context, pd, 0 }, *attr, source.gid, 0 };
    context_of(pd->context)->handles++;
    record_address("ah", attr);
    return &handle->public;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    require(!container_of(ah, struct handle, public)->in_use,
            "an address handle outlives its sends");
    context_of(ah->context)->handles--;
    return free_object(ah->context, ah);
}
