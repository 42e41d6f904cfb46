/*
 * An rdm endpoint has no connection to lose, and hears of a dead peer only by
 * sending to it. So the survivor keeps one probe on its way to the victim.
 */
#ifndef BENCH_PROBE_H
#define BENCH_PROBE_H

#include "core/session.h"

/* A probe that never completes keeps its context, so each victim has one. */
#define MAX_VICTIMS 1024

struct prober {
	struct operation contexts[MAX_VICTIMS];
	unsigned victims;
	bool was_refused; /* fi_send() itself returned an error */
	uint64_t sent_ns;
};

int prober_open(struct prober *p, struct session *s);
/* Learns a new victim's address, and waits until one probe has reached it. */
int prober_meet(struct prober *p, struct session *s, uint64_t *took_ns);
/* Sends a probe if one is due, and takes a short step. */
int prober_step(struct prober *p, struct session *s);
/* Removes the victim's address, unless a probe is still on its way there. */
int prober_forget(const struct prober *p, struct session *s, bool has_failed);

#endif
