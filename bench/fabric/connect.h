/* Bringing the ranks' endpoints together. */
#ifndef BENCH_CONNECT_H
#define BENCH_CONNECT_H

#include "core/control.h"
#include "fabric/endpoint.h"

struct connection {
	struct fid_pep *listener;
	/* A msg client times fi_connect() to FI_CONNECTED; others keep 0. */
	uint64_t connect_ns;
};

int connection_open(struct connection *c, struct fabric *f, struct endpoint *e,
		    struct control *control, const struct options *o,
		    const struct endpoint_plan *plan);
void connection_close(struct connection *c);
/* Swaps names and targets with an rdm peer; connection_open() ends in this. */
int connection_meet(struct fabric *f, struct endpoint *e,
		    struct control *control, bool is_new_peer);

/*
 * connection_call() and connection_accept() only begin a child's connection;
 * FI_CONNECTED follows on the EQ.
 */
int connection_call(struct fabric *f, struct endpoint *e,
		    const struct options *o, const struct endpoint_plan *plan);
/* connection_accept() frees the request. */
int connection_accept(struct fabric *f, struct endpoint *e,
		      struct fi_info *request, const struct options *o,
		      const struct endpoint_plan *plan);

struct cm_event {
	uint32_t kind;
	int error; /* negative for an error, which has no kind */
	struct fid *fid;
	struct fi_info *info;
};

/* Returns 1 with an event, 0 if the EQ is empty, or -1. */
int connection_next_event(struct fabric *f, struct cm_event *event);
/* Fails the trial for an event that should not have come. */
int connection_refuse_event(const struct cm_event *event);

#endif
