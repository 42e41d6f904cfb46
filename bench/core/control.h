/*
 * The control channel: a TCP socket from each client to the server, on which
 * the ranks meet and keep in step. It carries no measured traffic.
 *
 * A message is its type and its length, as two little-endian 32-bit numbers,
 * and then its body. All ranks run the same steps, so the receiver names the
 * type that is due, and any other fails the trial.
 */
#ifndef BENCH_CONTROL_H
#define BENCH_CONTROL_H

#include <stddef.h>

#include "core/options.h"

#define CONTROL_TOKEN_SIZE 64

enum control_type {
	CONTROL_HELLO = 1, /* a client's token and rank */
	CONTROL_GREETING,  /* a rank's libfabric release and options */
	CONTROL_ADDRESS,   /* a fabric address */
	CONTROL_RMA_TARGET,
	CONTROL_BARRIER,
	CONTROL_SENT,	  /* the payloads that a rank sent in a phase */
	CONTROL_LATENCY,  /* a client's histogram */
	CONTROL_WORKLOAD, /* a workload's own message */
	CONTROL_TURN,	  /* the client's order for the next turn */
	CONTROL_STEP,	  /* the hand-over in lockstep */
	CONTROL_POSTED,	  /* the receives that a trial has left posted */
};

struct control {
	unsigned rank, ranks;
	/* Each rank's socket, or -1. A client has only the server's. */
	int fds[MAX_RANKS];
	/* A gather polls for this long before it sleeps. */
	uint64_t spin_ns;
};

/* A rank that waits for others runs this once a millisecond. */
struct control_idle {
	int (*run)(void *context);
	void *context;
	bool never_sleeps; /* it runs without a pause */
};

void control_init(struct control *c, unsigned rank, unsigned ranks);
/* Says where it listens, and admits each client that has this token. */
int control_accept(struct control *c, const char *where, const char *token);
int control_connect(struct control *c, const char *where, const char *token);
void control_close(struct control *c);

int control_send(struct control *c, unsigned to, enum control_type type,
		 const void *body, size_t size);
int control_recv(struct control *c, unsigned from, enum control_type type,
		 void *body, size_t size);

/*
 * `all` has an item of item_size bytes for each rank. The caller fills in its
 * own, and every rank gets all of them. `idle` may be NULL.
 */
int control_all_gather(struct control *c, enum control_type type, void *all,
		       size_t item_size, const struct control_idle *idle);
/* Returns once every rank has called it. */
int control_barrier(struct control *c, const struct control_idle *idle);

/* Fails if a rank has left, which the fabric alone would not show. */
int control_check_peers(struct control *c);

/* Gives this end's IP address, as text. */
int control_local_host(struct control *c, char *host, size_t size);

/* Returns the server on a client, and the first client on the server. */
static inline unsigned control_peer(const struct control *c)
{
	return c->rank == SERVER_RANK ? FIRST_CLIENT_RANK : SERVER_RANK;
}

#endif
