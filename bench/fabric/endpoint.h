/* One endpoint with its CQs and buffers: post operations, count completions. */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include "fabric/fabric.h"
#include "fabric/memory.h"

/* How a payload travels. Credits and the end of a phase are always sends. */
enum transfer {
	TRANSFER_SEND,
	TRANSFER_TAGGED,
	TRANSFER_READ,
	TRANSFER_WRITE,
	TRANSFER_WRITE_DATA,
};

/* Messages that are not payloads. Their lengths tell them apart. */
enum note {
	NOTE_END,
	NOTE_CREDIT,
};

#define CREDIT_LENGTH 1
#define LONGEST_NOTE 3

struct link_plan {
	enum transfer transfer;
	enum fi_wait_obj wait_obj;
	size_t depth;	 /* the most sends, or receives, ever outstanding */
	size_t receives; /* how many to post at first */
	bool thread_safe;
	/* For a link that will have children: */
	size_t children_entries; /* room that they need in its CQ */
	bool children_never_sleep;
	/* For a child, which uses its parent's buffers: */
	struct link *parent;
	bool own_cq;
};

struct operation {
	struct compat_context context; /* the provider's; must come first */
	struct operation *next;
	struct link *owner;
	unsigned char *buffer; /* of a receive */
};

/* Some operations, in the form that is quickest to test an address against. */
struct span {
	uintptr_t minus_start, size;
};

/* These restart at zero with each phase. */
struct link_counts {
	uint64_t sent;	   /* payloads posted */
	uint64_t received; /* payloads or credits that arrived */
	bool ended;	   /* NOTE_END arrived */
};

/* The counts over the whole trial. */
struct link_totals {
	uint64_t sent, received;
};

struct link {
	struct fid_ep *ep;
	fi_addr_t peer;
	struct memory memory;
	size_t size;
	size_t end_length;   /* neither a payload's nor a credit's */
	size_t usual_length; /* whichever of those two arrived last */
	struct link_counts counts;

	struct operation *free_sends;
	struct operation *spent_receives;
	struct operation *reserve_receives;
	uint64_t sends_pending, depth;

	struct fid_cq *cqs[2]; /* receive, then transmit if they are split */
	unsigned cq_count;
	struct fi_cq_msg_entry *entries;
	size_t batch;

	/* One allocation: the sends, one for unsignalled sends, the receives.
	 */
	struct operation *sends, *unsignalled;
	struct span send_span, receive_span;
	enum transfer transfer;
	bool inject, selective;
	struct rma_target target;

	/* A parent takes its children's completions too, and lists those it
	 * touched. */
	struct link *parent, *touched, *next_touched;
	bool has_children, borrows_cqs, is_touched;
	uint64_t children_received;
	/* If set, a failed operation is counted and does not fail the trial. */
	bool counts_errors;
	uint64_t cq_errors;

	bool takes_credits, checks_payloads;
	struct link_totals earlier; /* of past phases, and of closed children */
};

/* The target of a plain RMA operation gets no completion to count. */
static inline bool link_is_one_sided(const struct link *l)
{
	return l->transfer == TRANSFER_READ || l->transfer == TRANSFER_WRITE;
}

uint64_t link_caps(enum transfer transfer);
/* The part of link_open() that needs no libfabric. */
int link_prepare(struct link *l, const struct options *o,
		 const struct link_plan *plan);
/* Gives every receive its buffer, once l->memory is open. */
void link_assign_buffers(struct link *l);
int link_open(struct link *l, struct fabric *f, struct fi_info *info,
	      const struct options *o, const struct link_plan *plan);
void link_close(struct link *l);

/* Begins a phase: moves the counts into the totals. */
void link_restart_counts(struct link *l);
void link_add_totals(const struct link *l, struct link_totals *totals);

/* Both return how many were posted, fewer if the queue is full, or -1. */
int link_post(struct link *l, unsigned count);
int link_post_note(struct link *l, enum note note);
/* Reposts the receives that have completed. */
int link_refill(struct link *l);
/* Lets link_refill() post the receives that the plan held back. */
void link_release_reserve(struct link *l);

#endif
