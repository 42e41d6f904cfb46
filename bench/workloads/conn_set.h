/*
 * Further connections beside the session's own, which is left to end phases.
 * The client keeps each active one busy, and the server acknowledges every
 * message, so nothing is in flight once the client has all of its answers.
 */
#ifndef BENCH_CONN_SET_H
#define BENCH_CONN_SET_H

#include "core/session.h"

/* The most in flight on each; more would not fit a shared CQ on some devices.
 */
#define CROWD_MAX_WINDOW 4

struct crowd {
	struct link *links;
	unsigned count;
	unsigned window;
};

/* CQs of their own are not watched unless the caller adds them to the waiter.
 */
int crowd_open(struct crowd *c, struct session *s, unsigned count,
	       unsigned window, bool own_cqs);
void crowd_close(struct crowd *c);
int crowd_watch(const struct crowd *c, struct session *s);
/* The client's whole phase, on the first `active` connections. */
int crowd_drive(const struct crowd *c, struct session *s, unsigned active);
/* The server's answer to what arrived. Returns how many answers are still owed,
 * or -1. */
int crowd_acknowledge(struct link *l);

#endif
