#include "ptl_ips/verbs/library.h"

#include "base/symbols.h"

struct ibv_library ibv;

bool ibv_load(void)
{
#define X(name) { "ibv_" #name, &ibv.name },
    static const struct symbol symbols[] = { { "_ibv_query_gid_ex", &ibv.query_gid_ex },
                                             IBV_FUNCTIONS(X){} };
#undef X
    static struct library library = { .file = "libibverbs.so.1", .symbols = symbols };
    return library_load(&library);
}
