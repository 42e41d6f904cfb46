/* Fitting a program to what the provider offers, and cutting it into phases. */
#ifndef BENCH_SCENARIO_FIT_H
#define BENCH_SCENARIO_FIT_H

#include "workloads/scenario/program.h"

#define MOST_TRANSFERS 3000

/* The ranks send these to each other, so that all fit the program alike. */
struct limits {
	uint32_t inject_size, largest_message, depth;
	uint32_t send_iovs, receive_iovs;
	uint32_t is_rdm, has_rma_data;
	/* By step, the most elements that its atomic may have. */
	uint32_t elements[MOST_STEPS];
};

void program_fit(struct program *p, const struct limits *limits);
/* Returns the step that follows the phase which begins at `first`. */
const struct step *phase_end(const struct program *p, const struct step *first);

/* Says whether a receive of one step can take a message of the other. */
bool steps_share_receives(const struct step *one, const struct step *other,
			  bool is_rdm);

/* A step that has no result but the target's memory does not fetch. */
static inline bool step_fetches(const struct step *step)
{
	return step->kind == STEP_READ ||
	       (step->kind == STEP_ATOMIC && step->fetches);
}

#endif
