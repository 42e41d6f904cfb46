/* Checks that payloads arrive intact. Never called in the timed window. */
#ifndef BENCH_VERIFY_H
#define BENCH_VERIFY_H

#include "session.h"

/* Moves one patterned payload by the workload's own kind of transfer. */
int verify_payload(struct session *s, unsigned seed);

#endif
