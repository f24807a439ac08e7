/* The parts of skua-subnet. */
#ifndef UTILS_SUBNET_TOOL_H
#define UTILS_SUBNET_TOOL_H

#include "base/clock.h"
#include "base/compiler.h"
#include <infiniband/mad.h>
#include <jansson.h>
#include <skua_subnet.h>

enum { EXIT_USAGE = 2, MAX_OPERANDS = 3 };

struct arguments {
    const char *operands[MAX_OPERANDS]; /* nullptr where none was given. */
    skua_subnet_opts opts;
    skua_subnet_path_query path;
    const char *set;
    bool json, dot, raw, user_rmpp;
    nsec_t resweep;
};

/* ---- main.c ---- */

/* The handle, opened on first use so that a mistyped operand is reported first. */
skua_subnet *subnet(void);

/* Ends the program on an error. */
void check(skua_subnet_err err);

/* ---- Commands ---- */

void run_path(const struct arguments *arguments);
void run_resolve(const struct arguments *arguments);
void run_guids(const struct arguments *arguments);
void run_nodes(const struct arguments *arguments);
void run_ports(const struct arguments *arguments);
void run_sa(const struct arguments *arguments);
void run_smp(const struct arguments *arguments);
void run_discover(const struct arguments *arguments);
void run_serve(const struct arguments *arguments);

/* ---- parse.c: these end the program on bad text ---- */

/* Decimal, or hexadecimal after 0x. */
uint64_t parse_number(const char *what, const char *text, uint64_t least, uint64_t most);
uint16_t parse_lid(const char *text);

/* Sets dlid or dgid from a LID, GUID or GID. A GUID leaves the prefix zero. */
void parse_address(const char *text, skua_subnet_path_query *address);

void parse_bytes(const char *text, uint8_t *bytes, size_t size);

/* ---- report.c: records of named fields, as aligned text or as JSON ---- */

enum report_shape { REPORT_ONE, REPORT_LIST };

void report_begin(const struct arguments *arguments, enum report_shape shape);
void report_record(void);
void report_end(void);

/* Takes over value. For JSON only. */
void report_json(const char *name, json_t *value);
/* Takes over value, and shows the formatted text in its place unless JSON is wanted. */
void report(const char *name, json_t *value, const char *format, ...) PRINTF(3, 4);
void report_number(const char *name, uint32_t value);
void report_hex(const char *name, uint32_t value);
void report_guid(const char *name, uint64_t guid);
void report_gid(const char *name, skua_subnet_gid gid);
void report_description(const char *bytes);
/* With libibmad's names and wording, from first up to but without end. */
void report_fields(const uint8_t *attribute, enum MAD_FIELDS first, enum MAD_FIELDS end);
void report_port_info(const uint8_t *info);

/* A string, since JSON numbers lose the low bits of a GUID. */
json_t *json_guid(uint64_t guid);

/* Valid UTF-8 with no control characters, from up to 64 bytes that any node's owner chose. */
json_t *json_description(const char *bytes);

/* Prints and frees. */
void print_json(json_t *value);

#endif
