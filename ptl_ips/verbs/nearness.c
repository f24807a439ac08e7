#include "ptl_ips/verbs/nearness.h"

#include "base/symbols.h"
#include <hwloc.h>
#include <string.h>

#define HWLOC_FUNCTIONS(X)          \
    X(topology_init)                \
    X(topology_set_io_types_filter) \
    X(topology_load)                \
    X(topology_destroy)             \
    X(get_obj_by_depth)             \
    X(get_cpubind)                  \
    X(bitmap_alloc)                 \
    X(bitmap_free)                  \
    X(bitmap_intersects)

static struct {
#define X(name) typeof(hwloc_##name) *(name);
    HWLOC_FUNCTIONS(X)
#undef X
} hwloc;

struct hwloc_topology *nearness_open(void)
{
#define X(name) { "hwloc_" #name, &hwloc.name },
    static const struct symbol symbols[] = { HWLOC_FUNCTIONS(X){} };
#undef X
    static struct library library = { .file = "libhwloc.so.15", .symbols = symbols };
    hwloc_topology_t topology;
    if (!library_load(&library) || hwloc.topology_init(&topology) < 0)
        return nullptr;
    hwloc.topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc.topology_load(topology) == 0)
        return topology;
    hwloc.topology_destroy(topology);
    return nullptr;
}

void nearness_close(struct hwloc_topology *topology)
{
    hwloc.topology_destroy(topology);
}

static hwloc_obj_t find_device(hwloc_topology_t topology, const char *name)
{
    hwloc_obj_t at = hwloc.get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_OS_DEVICE, 0);
    while (at && (at->attr->osdev.type != HWLOC_OBJ_OSDEV_OPENFABRICS || !at->name ||
                  strcmp(at->name, name) != 0))
        at = at->next_cousin;
    return at;
}

unsigned nearness_distance(struct hwloc_topology *topology, const char *device)
{
    hwloc_obj_t at = find_device(topology, device);
    while (at && !at->cpuset)
        at = at->parent;
    unsigned distance = 0;
    hwloc_cpuset_t cores = hwloc.bitmap_alloc();
    if (cores && hwloc.get_cpubind(topology, cores, HWLOC_CPUBIND_THREAD) == 0)
        for (; at && !hwloc.bitmap_intersects(at->cpuset, cores); at = at->parent)
            distance++;
    hwloc.bitmap_free(cores);
    return distance;
}
