/* Finding the other peer, and checking that both run the same trial. */
#ifndef BENCH_MEETING_H
#define BENCH_MEETING_H

#include "control.h"
#include "options.h"

/* Arms the watchdog, once a held peer has been released. */
int meet_peer(struct control *control, const struct options *o);
/* The end of that: fails unless the peer has the same release and options. */
int greet_peer(struct control *control, const struct options *o);

#endif
