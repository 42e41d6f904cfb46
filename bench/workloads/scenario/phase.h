/* Running one phase of a program: its steps, and then all that they await. */
#ifndef BENCH_SCENARIO_PHASE_H
#define BENCH_SCENARIO_PHASE_H

#include "workloads/scenario/buffers.h"
#include "workloads/scenario/reader.h"

/* Operations wait here, in order, while the provider says FI_EAGAIN. */
struct backlog {
	struct op *ops[MOST_OPS];
	unsigned first, end;
};

struct runner {
	struct objects objects;
	struct model model;
	struct buffers buffers;
	struct reader reader;
	struct backlog transmits, receives;
	unsigned first_op; /* of this phase */
	unsigned polls;
	struct op *multi; /* the latest FI_MULTI_RECV buffer of this phase */
	uint64_t transmitted; /* the counter must reach this */
	/* A rank has hung if nothing that it awaits completes for this long. */
	uint64_t patience_ns;
};

void runner_reset(struct runner *r);
int runner_run_phase(struct runner *r, const struct step *first,
		     const struct step *end);
/* Begins a stage that gets more time, such as a wait for other ranks. */
void runner_enter(const struct runner *r, const char *stage);

#endif
