/* A stand-in for libibumad and the kernel below it, for what the simulator lacks: a real
 * descriptor, tables that arrive in one piece, and answers that no sound node would give. */
#ifndef TEST_SUBNET_FAKE_UMAD_H
#define TEST_SUBNET_FAKE_UMAD_H

#include "subnet/mad.h"

extern struct fake_umad {
    bool denied;
    const char *link_layer;
    void (*on_send)(const union mad *request);
} fake_umad;

/* Queues a copy of a message for umad_recv. */
void fake_umad_deliver(const void *message, size_t size);

#endif
