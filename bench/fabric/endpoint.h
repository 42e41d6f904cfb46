/*
 * An endpoint, with its CQs and buffers: it posts operations, and counts their
 * completions. A child endpoint shares its parent's buffers. It is either a
 * further connection, or one of the peers of its parent's rdm endpoint.
 *
 * Beside payloads, an endpoint carries control messages, whose first byte is
 * their type. A payload has --size bytes, and a control message never has.
 */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include "fabric/fabric.h"
#include "fabric/memory.h"

#define MAX_IOVS 16
/* Injected and unsignalled sends take CQ entries too, on verbs. */
#define CQ_HEADROOM 1024

struct endpoint;

/* Each hook returns how many it posted, fewer if the queue is full, or -1. */
struct post_ops {
	int (*payloads)(struct endpoint *e, unsigned count);
	int (*ctrl_msg)(struct endpoint *e, enum ctrl_type type);
	/* Reposts the receives that have completed, and returns 0. */
	int (*receives)(struct endpoint *e);
};

enum landing {
	LANDS_IN_RECEIVE,
	LANDS_AT_TARGET_WITH_DATA, /* the target gets a completion */
	LANDS_AT_TARGET,	   /* the target sees nothing */
	LANDS_AT_INITIATOR,
};

/* A transfer is one way for payloads to travel. ops/ has a file for each. */
struct transfer_ops {
	uint64_t caps;
	enum landing landing;
	bool accumulates; /* a payload is added to what the target holds */
	bool fetches;	  /* and what it held comes back */
	/* Optional: refuses an endpoint that cannot carry these payloads. */
	int (*check)(const struct endpoint *e, const struct fi_info *info);
	struct post_ops plain;
	/* Optional: these two serve --inject and --completion selective. */
	struct post_ops injected, selective;
};

struct endpoint_plan {
	const struct transfer_ops *transfer;
	enum fi_wait_obj wait_obj;
	size_t depth;	 /* the most sends, or receives, ever outstanding */
	size_t receives; /* how many to post at first */
	bool thread_safe;
	bool takes_credits; /* the peer answers with credits, never payloads */
	bool counts_writes; /* a counter, and the CQ only where a write asks */
	uint64_t more_caps; /* beside the transfer's */
	size_t iovs;
	size_t early_sends; /* the most that come before their receives */
	/* If set, an FI_MULTI_RECV buffer with less room is released. */
	size_t min_multi_recv;

	/* These are for an endpoint that will have children. */
	size_t clients; /* each has a child, as deep as the endpoint itself */
	size_t children_entries; /* the room that they need in its CQ */
	size_t lanes_depth;	 /* and in its provider's queues */
	size_t more_addresses;	 /* and in the av, beside the ranks' */
	bool children_never_sleep;

	/* These are for a child. */
	struct endpoint *parent;
	uint64_t tag; /* 0 for the client's rank */
	bool own_cq;
	bool own_domain; /* it then needs buffers of its own */
	bool fans_in;	 /* on rdm, the server's end is its parent's endpoint */
};

struct operation {
	struct compat_context context; /* the provider's; must come first */
	struct operation *next;
	struct endpoint *owner;
	unsigned char *buffer; /* receives only */
};

/* A span is a range of operations, in the form that is quickest to test. */
struct span {
	uintptr_t minus_start, size;
};

/* These counts restart at zero with each phase. */
struct endpoint_counts {
	uint64_t sent;	   /* payloads posted */
	uint64_t received; /* payloads or credits that arrived */
	bool ended;	   /* CTRL_END arrived */
};

/* These counts cover the whole trial. */
struct endpoint_totals {
	uint64_t sent, received;
};

/* With --buffers, these count the operations that have taken a buffer. */
struct rotation {
	struct post_ops inner;
	size_t sent, receives;
};

struct endpoint {
	struct fid_ep *ep;
	fi_addr_t peer;
	fi_addr_t source; /* the peer, if receives are directed */
	uint64_t tag;	  /* the same in both directions */
	struct post_ops post;
	struct memory memory;
	size_t size, ctrl_length, receive_length;
	/* A receive this long is counted unchecked; SIZE_MAX matches none. */
	size_t unchecked_length;

	struct endpoint_counts counts;
	struct operation *free_sends;
	struct operation *spent_receives;
	struct operation *reserve_receives;
	uint64_t sends_pending, depth;

	struct fid_cq *cqs[2]; /* receive, then transmit if they are split */
	unsigned cq_count;
	struct fi_cq_msg_entry *entries;
	size_t batch;

	/* One allocation holds the sends, `unsignalled`, and the receives. */
	struct operation *sends, *unsignalled;
	struct span send_span, receive_span;
	enum landing landing;
	bool fetches;
	struct rma_target target;
	struct fid_domain *key_mapped_in; /* only under FI_MR_RAW */
	struct rotation rotation;
	struct fid_cntr *counter;
	size_t iovs;

	/* A parent takes its children's completions, and lists who had any. */
	struct endpoint *parent, *touched, *next_touched;
	bool has_children, borrows_cqs, borrows_ep, borrows_memory, is_touched;
	uint64_t children_received;
	/* Optional: takes a child's completions, in place of the usual way. */
	void (*take)(struct endpoint *e, const struct fi_cq_msg_entry *entry);

	/* If set, a failed operation is counted and does not fail the trial. */
	bool counts_errors;
	uint64_t cq_errors;

	bool takes_only_ctrl, checks_payloads, is_directed;
	struct endpoint_totals earlier; /* of past phases and closed children */
};

/* These are libfabric's part of an endpoint, which can outlive a trial. */
struct endpoint_objects {
	struct fid_ep *ep;
	struct fid_cq *cqs[2];
	struct fid_cntr *counter;
};

/* Says what to ask of the provider, but for the source address. */
struct fabric_request plan_request(const struct endpoint_plan *plan,
				   const struct options *o);
size_t plan_cq_entries(const struct endpoint_plan *plan);

/* The target of a plain RMA operation gets no completion to count. */
static inline bool endpoint_is_one_sided(const struct endpoint *e)
{
	return e->landing == LANDS_AT_TARGET ||
	       e->landing == LANDS_AT_INITIATOR;
}

static inline int endpoint_post(struct endpoint *e, unsigned count)
{
	return e->post.payloads(e, count);
}

static inline int endpoint_post_ctrl(struct endpoint *e, enum ctrl_type type)
{
	return e->post.ctrl_msg(e, type);
}

static inline int endpoint_refill(struct endpoint *e)
{
	return e->post.receives(e);
}

/* Does the part of endpoint_open() that needs no libfabric. */
int endpoint_prepare(struct endpoint *e, const struct options *o,
		     const struct endpoint_plan *plan);
/* Gives every receive its buffer, once e->memory is open. */
void endpoint_assign_buffers(struct endpoint *e);
int endpoint_open(struct endpoint *e, struct fabric *f, struct fi_info *info,
		  const struct options *o, const struct endpoint_plan *plan);
/* Opens an endpoint on objects that an earlier one has given up. */
int endpoint_reopen(struct endpoint *e, const struct endpoint_objects *objects,
		    const struct fabric *f, const struct options *o,
		    const struct endpoint_plan *plan);
/* Opens a child that talks to one peer through its parent's rdm endpoint. */
int endpoint_open_peer(struct endpoint *e, const struct fabric *f,
		       fi_addr_t peer, const struct options *o,
		       const struct endpoint_plan *plan);
/* Posts any receives that were waiting to be directed at this peer. */
int endpoint_set_peer(struct endpoint *e, fi_addr_t peer);
void endpoint_check_payloads(struct endpoint *e, bool checks);
/* A child from endpoint_open_peer() must be closed after its parent. */
void endpoint_close(struct endpoint *e);
/* Takes the objects that the endpoint owns, so that closing it spares them. */
struct endpoint_objects endpoint_give_up_objects(struct endpoint *e);
void endpoint_close_objects(const struct endpoint_objects *objects);
size_t endpoint_posted_receives(const struct endpoint *e);

/* Begins a phase: moves the counts into the totals. */
void endpoint_restart_counts(struct endpoint *e);
void endpoint_add_totals(const struct endpoint *e,
			 struct endpoint_totals *totals);
/* Lets endpoint_refill() post the receives that the plan held back. */
void endpoint_release_reserve(struct endpoint *e);

#endif
