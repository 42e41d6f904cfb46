/*
 * The model: every transfer of a program, the operations that this rank posts
 * for them, and the checks of what the provider then reports.
 *
 * One thread at a time takes completions, while the main thread may post.
 */
#ifndef BENCH_SCENARIO_MODEL_H
#define BENCH_SCENARIO_MODEL_H

#include "workloads/scenario/atomics.h"
#include "workloads/scenario/fit.h"
#include "workloads/scenario/objects.h"

#define MOST_OPS (2 * MOST_TRANSFERS)
/* Each buffer is followed by this many bytes that nothing may write. */
#define GUARD_BYTES 16
#define BLANK 0xa5
/* A tag has the step's number above these bits, and any index in them. */
#define TAG_INDEX_BITS 12

/* A transfer is one message, RMA operation or atomic. Every rank knows all. */
struct transfer {
	const struct step *step;
	unsigned index; /* within its step */
	uint64_t tag;
	/* The target of RMA or an atomic has this. */
	unsigned char *target;
	_Atomic bool has_landed;
	uint64_t place; /* orders the receives, and the slices of each */
};

enum op_role {
	OP_TRANSMIT,
	OP_RECEIVE,
	OP_MULTI_RECV,
	OP_PEEK,
	OP_CANCELLED,
};

enum op_state {
	OP_WAITING,
	OP_POSTED,
	OP_DONE,
};

struct op {
	struct compat_context context; /* the provider's; must come first */
	enum op_role role;
	_Atomic enum op_state state;
	/* A receive was posted for this, but may get any that it matches. */
	struct transfer *transfer;
	struct iovec iovs[MOST_IOVS];
	unsigned iov_count;
	void *descs[MOST_IOVS];
	struct fi_rma_iov remote;
	bool has_found; /* a peek has found its message */
};

struct model {
	struct objects *objects;
	struct transfer transfers[MOST_TRANSFERS];
	/* The transfers of this phase begin at `phase`. */
	unsigned phase, transfer_count;
	struct op ops[MOST_OPS];
	_Atomic unsigned op_count;
	_Atomic uint64_t completions;
};

/* Gives the bytes that a transfer carries. No two begin alike. */
const unsigned char *model_payload(const struct model *m,
				   const struct transfer *t);
struct atomic_case model_atomic(const struct model *m,
				const struct transfer *t);
uint32_t model_cq_data(const struct model *m, const struct transfer *t);
/* Says whether the provider owes this operation a completion. */
bool op_completes(const struct op *op);
/* Names an operation coarsely, so that one fault is worded in one way. */
const char *op_words(const struct op *op);

int model_take(struct model *m, const struct fi_cq_tagged_entry *entry,
	       fi_addr_t source);
int model_take_error(struct model *m, const struct fi_cq_err_entry *entry);
/* Says whether a target of this rank holds what it should, in the end. */
bool model_target_is_right(const struct model *m, const struct transfer *t);
/* Checks that each sender's messages took the receives in order. */
int model_check_order(const struct model *m);

#endif
