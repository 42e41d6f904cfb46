/* Bringing the two peers' links together. */
#ifndef BENCH_CONNECT_H
#define BENCH_CONNECT_H

#include "core/control.h"
#include "fabric/endpoint.h"

struct connection {
	struct fid_pep *listener;
	/* From fi_connect() to FI_CONNECTED; 0 but on a msg client. */
	uint64_t connect_ns;
};

int connection_open(struct connection *c, struct fabric *f, struct link *l,
		    struct control *control, const struct options *o,
		    const struct link_plan *plan);
void connection_close(struct connection *c);
/* Tells the peer where our buffers are, and learns where its own are. */
int connection_swap_targets(struct link *l, struct control *control,
			    struct rma_target own);

/* These two only begin a child's connection; FI_CONNECTED follows on the EQ. */
int connection_call(struct fabric *f, struct link *l, const struct options *o,
		    const struct link_plan *plan);
/* It frees the request. */
int connection_accept(struct fabric *f, struct link *l, struct fi_info *request,
		      const struct options *o, const struct link_plan *plan);

struct cm_event {
	uint32_t kind;
	int error; /* negative if it is one; then there is no kind */
	struct fid *fid;
	struct fi_info *info;
};

/* Returns 1 with an event, 0 if the EQ is empty, or -1. */
int connection_next_event(struct fabric *f, struct cm_event *event);
/* Fails the trial for an event that should not have come. */
int connection_refuse_event(const struct cm_event *event);

#endif
