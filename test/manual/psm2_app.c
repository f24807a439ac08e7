/* Stands for the reader's own PSM2 program. */
#include <psm2.h>

int main(void)
{
    int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;
    psm2_uuid_t key = { 1 };
    psm2_ep_t ep;
    psm2_epid_t epid;
    return psm2_init(&major, &minor) || psm2_ep_open(key, NULL, &ep, &epid) || psm2_finalize();
}
