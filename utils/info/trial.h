/* Trying things out, for skua-info --check. Each returns false, with an explanation, on failure. */
#ifndef UTILS_INFO_TRIAL_H
#define UTILS_INFO_TRIAL_H

#include <skua.h>

/* Sends small and large messages to one peer, and checks those that come from another. */
bool trial_exchange(skua_epaddr *to, skua_epaddr *from);

/* These run in processes of their own, so that a crash or a hang is only a failure. */
bool trial_transport(const char *name);
bool trial_library(const char *path);

#endif
