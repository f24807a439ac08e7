/* skua-info --check: tries what the plain report only lists, and says how to mend what fails. */
#include "utils/info/report.h"

#include "base/error.h"
#include "utils/info/trial.h"
#include <skua_job.h>
#include <stdio.h>
#include <string.h>

#define OK "ok"
#define LIMITED "limited" /* It works, without something that would make it faster. */
#define ABSENT "absent"   /* Jobs run without it. */
#define FAILED "failed"

static void add(json_t *checks, const char *name, const char *verdict, const char *detail,
                const char *remedy)
{
    json_array_append_new(checks, json_pack("{s:o, s:s, s:o, s:s*}", "name", text(name), "verdict",
                                            verdict, "detail", text(detail), "remedy", remedy));
}

/* For a transport that opens, but carries nothing. */
static const char *remedy_for(const char *transport)
{
    static const char *const remedies[][2] = {
        { "shm",
          "let the sandbox allow memfd_create and Unix sockets, and raise ulimit -n and -v" },
        { "udp", "let UDP through the firewall, on the ports of SKUA_UDP_PORTS; or choose another "
                 "network with SKUA_NET; if only large messages fail, set SKUA_UDP_OFFLOAD=0" },
        { "verbs", "see that the port is active (ibv_devinfo) and raise ulimit -l; or choose "
                   "another port with SKUA_NET" },
    };
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (strcmp(transport, remedies[i][0]) == 0)
            return remedies[i][1];
    return "leave it out of SKUA_DEVICES";
}

static bool is_chosen(const char *transport, json_t *report)
{
    json_t *setting = json_object_get(json_object_get(report, "settings"), "SKUA_DEVICES");
    const char *devices = string_at(setting, "value");
    return strcasestr(devices, "all") || strcasestr(devices, transport);
}

static void check_facts(json_t *checks, const char *transport, json_t *facts)
{
    for (size_t i = 0; i < json_array_size(facts); i++) {
        json_t *fact = json_array_get(facts, i);
        explain("%s: %s", string_at(fact, "name"), string_at(fact, "value"));
        if (!is_usable(fact))
            add(checks, transport, LIMITED, explanation(), nullptr);
    }
}

/* If jobs need a transport that does not open, the endpoint has failed too. */
static void check_transport(json_t *checks, const char *name, json_t *found, bool chosen)
{
    if (!is_usable(found))
        add(checks, name, ABSENT, string_at(found, "problem"), nullptr);
    else if (trial_transport(name))
        add(checks, name, OK, "small and large messages arrive whole", nullptr);
    else
        add(checks, name, chosen ? FAILED : ABSENT, explanation(), remedy_for(name));
    check_facts(checks, name, json_object_get(found, "facts"));
}

static void check_adapter(json_t *checks, const char *name, json_t *found)
{
    if (!is_usable(found))
        add(checks, name, ABSENT, string_at(found, "problem"), nullptr);
    else if (trial_library(string_at(found, "path")))
        add(checks, name, OK, "loads", nullptr);
    else
        add(checks, name, LIMITED, explanation(),
            "to use this adapter, install the library that it was built against");
}

/* The job is not left after a failure: that would wait for the peer that cannot be reached. */
static void check_job(json_t *checks)
{
    skua_job *job;
    if (skua_job_join(nullptr, &job)) {
        add(checks, "job", FAILED, skua_last_error(), nullptr);
        return;
    }
    int rank = skua_job_rank(job), size = skua_job_size(job), next = (rank + 1) % size;
    skua_epaddr *to, *from;
    if (size == 1) {
        skua_job_leave(job);
    } else if (skua_job_peer(job, next, &to) ||
               skua_job_peer(job, (rank + size - 1) % size, &from)) {
        add(checks, "job", FAILED, skua_last_error(), "give every rank the same SKUA_DEVICES");
    } else if (!trial_exchange(to, from)) {
        add(checks, "job", FAILED, explanation(), remedy_for(skua_epaddr_transport(to)));
    } else {
        explain("rank %d reaches rank %d over %s", rank, next, skua_epaddr_transport(to));
        add(checks, "job", OK, explanation(), nullptr);
        skua_job_leave(job);
    }
}

static bool has_failure(json_t *checks)
{
    for (size_t i = 0; i < json_array_size(checks); i++)
        if (strcmp(string_at(json_array_get(checks, i), "verdict"), FAILED) == 0)
            return true;
    return false;
}

json_t *check_gather(void)
{
    json_t *report = report_gather(), *checks = json_array(), *found;
    json_t *endpoint = json_object_get(report, "endpoint");
    const char *name;
    add(checks, "endpoint", is_usable(endpoint) ? OK : FAILED,
        string_at(endpoint, "problem") ?: "opens with the present settings", nullptr);
    json_object_foreach (json_object_get(report, "transports"), name, found)
        check_transport(checks, name, found, is_chosen(name, report));
    json_object_foreach (json_object_get(report, "adapters"), name, found)
        check_adapter(checks, name, found);
    if (is_usable(endpoint))
        check_job(checks);
    json_decref(report);
    return json_pack("{s:o, s:b, s:o}", "host", host_name(), "usable", !has_failure(checks),
                     "checks", checks);
}

void check_print(json_t *report)
{
    json_t *checks = json_object_get(report, "checks");
    for (size_t i = 0; i < json_array_size(checks); i++) {
        json_t *check = json_array_get(checks, i);
        const char *verdict = string_at(check, "verdict"), *remedy = string_at(check, "remedy");
        printf("%-11s%-9s%s\n", string_at(check, "name"),
               strcmp(verdict, FAILED) ? verdict : "FAILED", string_at(check, "detail"));
        if (remedy)
            printf("%20sTo mend it, %s.\n", "", remedy);
    }
    printf("Skua %s on %s.\n", is_usable(report) ? "works" : "DOES NOT WORK",
           string_at(report, "host"));
}
