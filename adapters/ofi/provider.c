/* The way in from libfabric, and the fabric. */
#include "adapters/ofi/provider.h"

#include <rdma/providers/fi_prov.h>
#include <stdio.h>
#include <stdlib.h>

long ofi_no_such_call(void)
{
    return -FI_ENOSYS;
}

int ofi_errno(skua_err err)
{
    switch (err) {
    case SKUA_OK:
        return FI_SUCCESS;
    case SKUA_AGAIN:
        return FI_EAGAIN;
    case SKUA_ERR_ARGUMENT:
        return FI_EINVAL;
    case SKUA_ERR_MEMORY:
        return FI_ENOMEM;
    case SKUA_ERR_TIMEOUT:
        return FI_ETIMEDOUT;
    case SKUA_ERR_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case SKUA_ERR_CLOSED:
        return FI_ENOTCONN;
    case SKUA_ERR_PEER_DIED:
        return FI_ECONNRESET;
    case SKUA_ERR_PROTOCOL:
        return FI_ECONNABORTED;
    case SKUA_ERR_TRUNCATED:
        return FI_ETRUNC;
    case SKUA_ERR_CANCELLED:
        return FI_ECANCELED;
    case SKUA_ERR_ACCESS:
        return FI_EACCES;
    default:
        return FI_EIO;
    }
}

const char *ofi_strerror(int prov_errno, char *buffer, size_t size)
{
    const char *text = skua_strerror((skua_err)prov_errno);
    if (buffer && size)
        snprintf(buffer, size, "%s", text);
    return text;
}

void ofi_fabric_release(struct fabric *fabric)
{
    if (--fabric->users == 0)
        free(fabric);
}

/* It lingers while in use. MPICH would abort on -FI_EBUSY, in a program that has left a window. */
static int fabric_close(struct fid *fid)
{
    ofi_fabric_release(container_of(fid, struct fabric, fid.fid));
    return 0;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, NO_SUCH_CALL, NO_SUCH_CALL);

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof fabric_ops,
    .domain = ofi_domain_open,
    .passive_ep = NO_SUCH_CALL,
    .eq_open = ofi_eq_open,
    .wait_open = NO_SUCH_CALL,
    .trywait = ofi_trywait,
};

bool ofi_is_our_fabric(const struct fid_fabric *fabric)
{
    return fabric->ops == &fabric_ops;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
    if (strcmp(attr->name, PROVIDER_NAME) != 0)
        return -FI_ENODATA;
    struct fabric *fabric = malloc(sizeof *fabric);
    if (!fabric)
        return -FI_ENOMEM;
    *fabric = (struct fabric){ .fid = { .fid = { FI_CLASS_FABRIC, context, &fabric_fid_ops },
                                        .ops = &fabric_ops },
                               .users = 1 };
    *opened = &fabric->fid;
    return 0;
}

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
    static struct fi_provider provider = {
        .name = PROVIDER_NAME,
        .getinfo = ofi_getinfo,
        .fabric = fabric_open,
    };
    char *minor;
    uint32_t major = (uint32_t)strtoul(SKUA_VERSION, &minor, 10);
    provider.version = FI_VERSION(major, (uint32_t)strtoul(minor + 1, nullptr, 10));
    /* libfabric 2 only adds to the interface, and what it adds is refused as unknown. */
    uint32_t running = fi_version();
    provider.fi_version = FI_MAJOR(running) <= 2 ? running : FI_VERSION(2, 0);
    return &provider;
}
