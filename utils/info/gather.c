#include "utils/info/report.h"

#include "base/error.h"
#include "mpspawn/topology.h"
#include <libgen.h>
#include <limits.h>
#include <skua.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static json_t *endpoint(void)
{
    skua_ep *ep;
    if (skua_ep_open(nullptr, &ep) != SKUA_OK)
        return usability(skua_last_error());
    skua_ep_close(ep, 0);
    return usability(nullptr);
}

static void add_fact(void *facts, const char *name, const char *value, bool usable)
{
    json_array_append_new(facts, json_pack("{s:o, s:o, s:b}", "name", text(name), "value",
                                           text(value), "usable", usable));
}

static json_t *transports(void)
{
    json_t *all = json_object();
    const char *name;
    for (size_t i = 0; (name = skua_transport_at(i)); i++) {
        json_t *facts = json_array();
        skua_err err = skua_transport_describe(name, add_fact, facts);
        json_t *transport = usability(err ? skua_last_error() : nullptr);
        json_object_set_new(transport, "facts", facts);
        json_object_set_new(all, name, transport);
    }
    return all;
}

/* Each file lies under the lib/ that is beside our bin/. */
static const struct adapter {
    const char *name, *file, *needs;
} known_adapters[] = {
    { "openmpi", "openmpi/mca_pml_skua.so", "libopenmpi-dev" },
    { "openshmem", "openmpi/mca_spml_skua.so", "libopenmpi-dev" },
    { "libfabric", "libfabric/libskua-fi.so", "libfabric-dev" },
    { "psm", "skua/libpsm_infinipath.so.1", nullptr },
    { "psm2", "skua/libpsm2.so.2", nullptr },
};

static json_t *adapter(const struct adapter *adapter)
{
    char self[PATH_MAX], path[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return usability("cannot be looked for without /proc");
    snprintf(path, sizeof path, "%s/lib/%s", dirname(dirname(self)), adapter->file);
    if (adapter->needs)
        explain("not built; install %s and run make again", adapter->needs);
    else
        explain("not built; run make again");
    json_t *found = usability(access(path, R_OK) == 0 ? nullptr : explanation());
    json_object_set_new(found, "path", text(path));
    return found;
}

static json_t *adapters(void)
{
    json_t *all = json_object();
    for (size_t i = 0; i < COUNT_OF(known_adapters); i++)
        json_object_set_new(all, known_adapters[i].name, adapter(&known_adapters[i]));
    return all;
}

static json_t *cpu_list(hwloc_const_cpuset_t cpus)
{
    char *list;
    if (hwloc_bitmap_list_asprintf(&list, cpus) < 0)
        return nullptr;
    json_t *string = json_string(list);
    free(list);
    return string;
}

/* The processors of each object of one type. */
static json_t *cpu_groups(hwloc_topology_t topology, hwloc_obj_type_t type)
{
    json_t *groups = json_array();
    for (hwloc_obj_t at = nullptr; (at = hwloc_get_next_obj_by_type(topology, type, at));)
        json_array_append_new(groups, cpu_list(at->cpuset));
    return groups;
}

static json_t *locality(void)
{
    hwloc_topology_t topology;
    if (!topology_load_allowed(&topology))
        return json_pack("{s:o}", "problem", text(explanation()));
    json_t *layout = json_object();
    json_object_set_new(layout, "cpus", cpu_list(hwloc_topology_get_topology_cpuset(topology)));
    json_object_set_new(layout, "cores",
                        json_integer(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE)));
    json_object_set_new(layout, "cpus_by_package", cpu_groups(topology, HWLOC_OBJ_PACKAGE));
    json_object_set_new(layout, "cpus_by_numa_node", cpu_groups(topology, HWLOC_OBJ_NUMANODE));
    json_object_set_new(layout, "cpus_by_l3_cache", cpu_groups(topology, HWLOC_OBJ_L3CACHE));
    hwloc_topology_destroy(topology);
    return layout;
}

static json_t *process_limit(unsigned resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > LLONG_MAX)
        return json_null();
    return json_integer((json_int_t)limit.rlim_cur);
}

static json_t *limits(void)
{
    json_t *all = json_object();
    json_object_set_new(all, "am_handlers", json_integer(SKUA_AM_HANDLERS));
    json_object_set_new(all, "am_arguments", json_integer(SKUA_AM_MAX_ARGS));
    json_object_set_new(all, "am_payload_bytes", json_integer(SKUA_AM_MAX_PAYLOAD));
    json_object_set_new(all, "address_bytes", json_integer(sizeof(skua_addr)));
    json_object_set_new(all, "open_files", process_limit(RLIMIT_NOFILE));
    json_object_set_new(all, "locked_memory_bytes", process_limit(RLIMIT_MEMLOCK));
    return all;
}

static json_t *settings(void)
{
    json_t *all = json_object();
    skua_setting setting;
    for (size_t i = 0; skua_setting_at(i, &setting); i++)
        json_object_set_new(all, setting.name,
                            json_pack("{s:o, s:o, s:s, s:s}", "value", text(setting.value),
                                      "origin", text(skua_setting_origin(i)), "default",
                                      setting.initial, "help", setting.help));
    return all;
}

json_t *report_gather(void)
{
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "version", SKUA_VERSION, "endpoint",
                     endpoint(), "transports", transports(), "adapters", adapters(), "locality",
                     locality(), "limits", limits(), "settings", settings());
}
