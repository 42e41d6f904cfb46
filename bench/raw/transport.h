/* A way to move bytes. A new one is a file here and a line in transports[]. */
#ifndef BENCH_RAW_TRANSPORT_H
#define BENCH_RAW_TRANSPORT_H

#include <sys/socket.h>

#include "core/session.h"

/* A queue that never holds more than it was opened for. */
struct ring {
	struct fi_cq_msg_entry *entries;
	size_t head, tail, mask;
};

struct raw {
	struct session *session;
	const char *source; /* this peer's IP address */
	int fd;		    /* what a wait sleeps on */
	short events;	    /* and what for */
	struct ring completions;
};

struct raw_request {
	enum transfer transfer;
	size_t length;
	void *context; /* NULL if it is to have no completion */
};

/* Hooks return 0 or a negative errno. All are required, but the last two. */
struct transport_ops {
	const char *name;
	/* Sets fd and events, and calls raw_open_link() before the peer sends.
	 * It returns as fail() does. */
	int (*connect)(struct raw *r);
	void (*close)(struct raw *r);
	int (*send)(struct raw *r, struct raw_request request);
	int (*receive)(struct raw *r, size_t length, void *context);
	/* Adds to the completions, without sleeping. */
	int (*progress)(struct raw *r);
	/* After this, any work makes fd ready or is in the completions. */
	int (*arm)(struct raw *r);
	/* If it has RMA. */
	int (*register_memory)(void *buffer, size_t size, struct fid_mr *mr);
	void (*release_memory)(struct fid_mr *mr);
};

extern const struct transport_ops transport_tcp, transport_verbs;

/* Registers the buffers and posts the receives. */
int raw_open_link(struct raw *r);
/* The server tells the client where it listens. */
int raw_swap_address(struct raw *r, struct sockaddr_storage *address);
int raw_resolve_source(const struct raw *r, struct sockaddr_storage *address);
int ring_open(struct ring *ring, size_t least);

static inline size_t ring_count(const struct ring *ring)
{
	return ring->tail - ring->head;
}

static inline void ring_push(struct ring *ring, void *context, size_t length,
			     uint64_t flags)
{
	ring->entries[ring->tail++ & ring->mask] =
		(struct fi_cq_msg_entry){context, flags, length};
}

static inline struct fi_cq_msg_entry *ring_first(const struct ring *ring)
{
	return &ring->entries[ring->head & ring->mask];
}

#endif
