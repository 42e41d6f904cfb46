/*
 * One registered buffer to send from and one to receive into. All messages
 * share them, as in perftest and fabtests, so that a large window measures
 * the library and not the cache.
 */
#ifndef BENCH_MEMORY_H
#define BENCH_MEMORY_H

#include "fabric/fabric.h"

struct memory {
	unsigned char *tx, *rx;
	/* Outside the registered region: for regmr. */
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
		uint64_t caps);
void memory_close(struct memory *m);
struct rma_target memory_target(const struct memory *m, const struct fabric *f);
/* Registers the spare buffer and releases it again. */
int memory_cycle_spare(const struct memory *m, const struct fabric *f,
		       size_t size);

#endif
