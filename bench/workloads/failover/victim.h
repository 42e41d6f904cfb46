/* The victim is a second server, which failover closes, kills or freezes. */
#ifndef BENCH_VICTIM_H
#define BENCH_VICTIM_H

#include <sys/types.h>

#include "core/session.h"

enum fault {
	FAULT_KILL,
	FAULT_CLOSE,
	FAULT_FREEZE,
};

/* Starts a victim on our control socket, and returns once it is connected. */
int victim_start(const struct session *s, pid_t *pid);
void victim_strike(pid_t pid, enum fault fault);
void victim_end(pid_t pid);
/* The victim runs this once it is connected, and returns only to fail. */
int victim_await_fate(struct session *s);

#endif
