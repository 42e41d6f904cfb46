/* The process that failover closes, kills or freezes: a second server, started
 * by the first. */
#ifndef BENCH_VICTIM_H
#define BENCH_VICTIM_H

#include <sys/types.h>

#include "core/session.h"

/* It speaks to the client on our control socket. Returns once it is connected.
 */
int victim_start(const struct session *s, pid_t *pid);
void victim_strike(pid_t pid, enum fault fault);
void victim_end(pid_t pid);
/* The victim's own life, once it is connected. It never returns but to fail. */
int victim_await_fate(struct session *s);

#endif
