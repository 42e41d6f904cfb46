/* The memory of a phase, and the operations that are laid out in it. */
#ifndef BENCH_SCENARIO_BUFFERS_H
#define BENCH_SCENARIO_BUFFERS_H

#include "workloads/scenario/model.h"

/* A step has one block on each of its two ranks. */
struct block {
	unsigned char *bytes;
	size_t size, stride;
	struct fid_mr *mr;
};

struct buffers {
	struct model *model;
	/* Each FI_MULTI_RECV buffer is a block too. */
	struct block blocks[MOST_STEPS + MOST_TRANSFERS];
	unsigned block_count;
	/* By the step's number, these give its block and its first transfer. */
	struct block *of_step[MOST_STEPS];
	struct transfer *transfers[MOST_STEPS];
	struct target {
		uint64_t address, key;
	} targets[SCENARIO_RANKS][MOST_STEPS];
};

/* Adds the phase's transfers to the model, and swaps its targets' keys. */
int buffers_open(struct buffers *b, const struct step *first,
		 const struct step *end);
int buffers_close(struct buffers *b);

struct op *buffers_new_op(struct buffers *b, struct transfer *t,
			  enum op_role role);
/* Gives a receive its iovs, or a transmit its iovs and what they hold. */
void buffers_lay_out(const struct buffers *b, struct op *op);
/* Gives an FI_MULTI_RECV operation a block that takes so many bytes. */
int buffers_add_multi(struct buffers *b, struct op *op, size_t bytes);
/* Registers a small buffer, and closes the region again. */
int buffers_try_region(struct objects *o);

#endif
