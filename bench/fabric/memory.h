/*
 * One registered buffer to send from and one to receive into. All messages
 * share them, so that many messages in flight measure the library and not the
 * cache. With --buffers, each of the two is the first of a row. Only an
 * endpoint that checks every payload has a slot for each receive, where those
 * fit.
 */
#ifndef BENCH_MEMORY_H
#define BENCH_MEMORY_H

#include "fabric/fabric.h"

#define CTRL_SLOT_SIZE 8

/*
 * The type of a control message on the fabric. Credits and the end of a phase
 * travel with the payloads, since a rank in its window reads nothing else.
 */
enum ctrl_type {
	CTRL_NONE,
	CTRL_END,    /* this rank sends nothing more in the phase */
	CTRL_CREDIT, /* the server has reposted an agreed number of receives */
	CTRL_TYPES,
};

struct memory {
	unsigned char *tx, *rx;
	size_t buffers, stride; /* of the rows at tx, rx and spare */
	unsigned char *slots;	/* NULL if receives share rx */
	size_t slot_size;
	/* A control message of each type, and then a slot for each receive. */
	unsigned char *ctrl;
	/* This unregistered buffer has what a payload should hold. */
	unsigned char *spare;
	struct fid_mr *mr;
	void *desc;
	uint64_t access;
	struct fid_ep *bound_to; /* only under FI_MR_ENDPOINT */
};

/* An rma_target is how a peer names our buffers in fi_read() and fi_write(). */
struct rma_target {
	uint64_t tx, rx, key;
};

struct memory_request {
	size_t size, buffers, receives;
	bool is_target; /* of RMA or atomics */
	bool wants_slots;
};

int memory_open(struct memory *m, const struct fabric *f,
		const struct memory_request *request);
/* Binds the region to an enabled endpoint, if the provider demands that. */
int memory_bind(struct memory *m, const struct fabric *f, struct fid_ep *ep);
/* Closes a region that is bound, since that keeps its endpoint from closing. */
void memory_unbind(struct memory *m, const struct fid_ep *ep);
void memory_close(struct memory *m);
struct rma_target memory_target(const struct memory *m, const struct fabric *f);

/* Gives the place in its row of the buffer for the n-th operation. */
static inline size_t memory_offset(const struct memory *m, size_t n)
{
	return n % m->buffers * m->stride;
}

static inline unsigned char *memory_slot(const struct memory *m, size_t index)
{
	return m->slots ? m->slots + index * m->slot_size : m->rx;
}

static inline unsigned char *memory_ctrl_msg(const struct memory *m,
					     enum ctrl_type type)
{
	return m->ctrl + (size_t)type * CTRL_SLOT_SIZE;
}

static inline unsigned char *memory_ctrl_slot(const struct memory *m,
					      size_t index)
{
	return m->ctrl + (CTRL_TYPES + index) * CTRL_SLOT_SIZE;
}

/* Fails the trial unless the payload equals the start of the spare buffer. */
int memory_check_payload(const struct memory *m, const unsigned char *payload,
			 size_t size);
/* Registers one further buffer, for the same uses as the others. */
int memory_register(const struct memory *m, const struct fabric *f,
		    void *buffer, size_t size, struct fid_mr **mr);
/* Does so under a key of the caller's, which lets it hold several regions. */
int memory_register_as(const struct memory *m, const struct fabric *f,
		       struct iovec iov, uint64_t key, struct fid_mr **mr);

#endif
