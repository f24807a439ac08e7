/* Fences that cost one side nothing: the rare side interrupts the others, and so orders their
 * plain accesses as if they had run a full fence. */
#ifndef BASE_MEMBARRIER_H
#define BASE_MEMBARRIER_H

#include <linux/membarrier.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The frequent side. */
static inline void fence_light(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

static inline bool membarrier_do(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* Lets fence_heavy reach this process. False if the kernel, or a filter, forbids it. */
static inline bool fence_enrol(void)
{
    return membarrier_do(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
}

/* The rare side, against every enrolled process. */
static inline bool fence_heavy(void)
{
    return membarrier_do(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}

/* Takes milliseconds the first time, unless the process has only one thread. */
static inline bool fence_enrol_here(void)
{
    return membarrier_do(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/* The rare side, against the threads of this process alone. It enrols if need be. */
static inline bool fence_heavy_here(void)
{
    return membarrier_do(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
           (fence_enrol_here() && membarrier_do(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}

static inline bool fence_heavy_here_exists(void)
{
    long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
    return commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

#endif
