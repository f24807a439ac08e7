#include "psm/copy.h"

OUTLINE void copy_long(void *restrict to, const void *restrict from, size_t size)
{
    memcpy(to, from, size);
}
