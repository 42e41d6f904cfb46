/* The libfabric objects of one rank of a scenario, and how they come and go. */
#ifndef BENCH_SCENARIO_OBJECTS_H
#define BENCH_SCENARIO_OBJECTS_H

#include "fabric/names.h"
#include "workloads/scenario/program.h"

struct objects {
	struct program *program;
	struct control *control;
	unsigned rank;
	bool is_rdm;

	struct fabric fabric;
	struct fid_cq *cqs[2]; /* receive, then transmit if they are split */
	unsigned cq_count;
	int cq_fds[2];		  /* -1 unless a thread can sleep on it */
	struct fid_cntr *counter; /* of all that this rank transmits */
	struct fid_pep *listener;
	/* A msg rank has an endpoint for each peer; an rdm rank has one. */
	struct fid_ep *eps[SCENARIO_RANKS];
	struct name names[SCENARIO_RANKS];
	bool is_inserted[SCENARIO_RANKS];
	uint64_t next_key;
};

/* Opens all that needs no peer, and drops the traits that cannot be had. */
int objects_open(struct objects *o);
/* Every rank calls these two at once. Only `step`'s ranks reopen anything. */
int objects_connect(struct objects *o);
int objects_reopen(struct objects *o, const struct step *step);
int objects_close(struct objects *o);

/* Opens and closes one more rdm endpoint, on the same queues. */
int objects_try_spare_endpoint(struct objects *o);
/* Reads FI_OPT_MIN_MULTI_RECV back, and sets it to what it is. */
int objects_try_option(struct objects *o);

/* These two do nothing if the address is already inserted, or removed. */
int objects_insert(struct objects *o, unsigned rank);
int objects_remove(struct objects *o, unsigned rank);
int objects_register(struct objects *o, void *buffer, size_t size,
		     struct fid_mr **mr);
/* Closes an object, unless it is NULL. `what` names it in a failure. */
int objects_close_one(struct fid *fid, const char *what);

static inline struct fid_ep *objects_ep(const struct objects *o, unsigned peer)
{
	return o->eps[o->is_rdm ? 0 : peer];
}

#endif
