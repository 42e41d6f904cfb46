/* Telling the peer where our buffers are, and learning where its own are. */
#ifndef BENCH_TARGETS_H
#define BENCH_TARGETS_H

#include "core/control.h"
#include "fabric/endpoint.h"

/* Both set e->target. The plain one is for a key that needs no mapping. */
int targets_swap(struct endpoint *e, const struct fabric *f,
		 struct control *control);
int targets_swap_plain(struct endpoint *e, struct control *control,
		       struct rma_target own);

#endif
