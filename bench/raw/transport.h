/* A way to move bytes. A new one is a file here and a line in transports[]. */
#ifndef BENCH_RAW_TRANSPORT_H
#define BENCH_RAW_TRANSPORT_H

#include <sys/socket.h>

#include "core/session.h"

enum raw_opcode {
	RAW_SEND,
	RAW_READ,
	RAW_WRITE,
	RAW_WRITE_DATA,
};

/* A request is an operation to post, and then its completion. */
struct raw_request {
	void *context; /* NULL if it is to have no completion */
	unsigned char *buffer;
	size_t length;
	enum raw_opcode opcode;
};

/* A ring is a queue that never holds more than it was opened for. */
struct ring {
	struct raw_request *entries;
	size_t head, tail, mask;
};

struct raw {
	struct session *session;
	const char *source; /* this rank's IP address */
	int fd;		    /* what a wait sleeps on */
	short events;	    /* the poll events to sleep for */
	struct ring completions;
};

/* Hooks return 0 or a negative errno. All are required, but the last two. */
struct transport_ops {
	const char *name;
	/*
	 * Sets fd and events, and calls raw_open_endpoint() before the peer
	 * sends. It returns as fail() does.
	 */
	int (*connect)(struct raw *r);
	void (*close)(struct raw *r);
	int (*send)(struct raw *r, struct raw_request request);
	int (*receive)(struct raw *r, struct raw_request request);
	/* Adds to the completions, without sleeping. */
	int (*progress)(struct raw *r);
	/* After this, any work makes fd ready or is in the completions. */
	int (*arm)(struct raw *r);
	/* A transport with RMA has these. */
	int (*register_memory)(void *buffer, size_t size, struct fid_mr *mr);
	void (*release_memory)(struct fid_mr *mr);
};

/* Registers the buffers and posts the receives. */
int raw_open_endpoint(struct raw *r);
/* The server tells the client where it listens. */
int raw_swap_address(struct raw *r, struct sockaddr_storage *address);
int raw_resolve_source(const struct raw *r, struct sockaddr_storage *address);
int ring_open(struct ring *ring, size_t least);

static inline size_t ring_count(const struct ring *ring)
{
	return ring->tail - ring->head;
}

static inline void ring_push(struct ring *ring, struct raw_request request)
{
	ring->entries[ring->tail++ & ring->mask] = request;
}

static inline struct raw_request *ring_first(const struct ring *ring)
{
	return &ring->entries[ring->head & ring->mask];
}

#endif
