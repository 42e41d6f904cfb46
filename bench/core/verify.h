/* Checks that payloads arrive intact. Never called in the timed window. */
#ifndef BENCH_VERIFY_H
#define BENCH_VERIFY_H

#include "core/session.h"

/*
 * Moves one patterned payload from each client, by the workload's own transfer.
 * A client may return first, and must then keep its provider moving.
 */
int verify_payload(struct session *s, unsigned seed);

/* Checks what the phase that just ended left in the receive buffer. */
int verify_last_payload(struct session *s);

#endif
