/* Finding the other peer, and checking that both run the same trial. */
#ifndef BENCH_HANDSHAKE_H
#define BENCH_HANDSHAKE_H

#include "core/control.h"
#include "core/options.h"

/* Arms the watchdog, once a held peer has been released. */
int meet_peer(struct control *control, const struct options *o);
/* The end of that: fails unless the peer has the same release and options. */
int greet_peer(struct control *control, const struct options *o);

#endif
