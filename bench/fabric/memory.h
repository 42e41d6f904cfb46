/*
 * One registered buffer to send from and one to receive into. All messages
 * share them, as in perftest and fabtests, so that a large window measures
 * the library and not the cache. Only a link that checks every payload has a
 * slot for each receive, where those fit.
 */
#ifndef BENCH_MEMORY_H
#define BENCH_MEMORY_H

#include "fabric/fabric.h"

struct memory {
	unsigned char *tx, *rx;
	unsigned char *slots; /* NULL if receives share rx */
	size_t slot_size;
	/* Outside the registered region: what a payload should hold. */
	unsigned char *spare;
	struct fid_mr *mr;
	void *desc;
	uint64_t access;
};

/* How a peer names our buffers in fi_read() and fi_write(). */
struct rma_target {
	uint64_t tx, rx, key;
};

int memory_open(struct memory *m, const struct fabric *f, size_t size,
		uint64_t caps, size_t wanted_slots);
void memory_close(struct memory *m);
struct rma_target memory_target(const struct memory *m, const struct fabric *f);
static inline unsigned char *memory_slot(const struct memory *m, size_t index)
{
	return m->slots ? m->slots + index * m->slot_size : m->rx;
}

/* Fails the trial unless the payload equals the start of the spare buffer. */
int memory_check_payload(const struct memory *m, const unsigned char *payload,
			 size_t size);

/* Registers the spare buffer and releases it again. */
int memory_cycle_spare(const struct memory *m, const struct fabric *f,
		       size_t size);

#endif
