/* Finding the other ranks, and checking that all run the same trial. */
#ifndef BENCH_HANDSHAKE_H
#define BENCH_HANDSHAKE_H

#include "core/control.h"

/* Waits for the start if asked to, arms the watchdog, and meets the ranks. */
int handshake_run(struct control *control, const struct options *o);
/* Finishes the handshake. Fails unless all have one release and options. */
int handshake_compare(struct control *control, const struct options *o);

#endif
