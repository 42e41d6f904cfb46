/*
 * Further connections beside the session's own, which is left to end phases.
 * The client keeps each active one busy, and the server answers every message
 * with a credit, so nothing is in flight once the client has all its credits.
 */
#ifndef BENCH_CONN_SET_H
#define BENCH_CONN_SET_H

#include "core/session.h"

/* More in flight per connection would overflow some devices' shared CQ. */
#define CONN_SET_MAX_IN_FLIGHT 4

/* A domain of one connection has its own EQ, and so its own listener. */
struct own_domain {
	struct fabric fabric;
	struct connection connection;
};

struct conn_set {
	struct endpoint *endpoints;
	struct own_domain *domains; /* NULL if all share the session's */
	unsigned count;
	unsigned in_flight;
	bool are_lanes; /* the session then closes the endpoints */
};

struct conn_set_request {
	unsigned count, in_flight;
	bool own_cqs, own_domains;
	bool fans_in;	    /* on rdm, all lead to the server's one endpoint */
	uint64_t other_fds; /* that the caller holds, beside the usual few */
};

int conn_set_open(struct conn_set *c, struct session *s,
		  const struct conn_set_request *request);
void conn_set_close(struct conn_set *c);
/* Adds the connections' own CQs to the session's waiter. */
int conn_set_watch(const struct conn_set *c, struct session *s);

/* Runs the client's whole phase, on the first `active` connections. */
int conn_set_drive(const struct conn_set *c, struct session *s,
		   unsigned active);
/* Answers what has arrived. Returns how many credits are still owed, or -1. */
int conn_set_acknowledge(struct endpoint *e);

#endif
