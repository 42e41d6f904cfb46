/*
 * The hand-over between trials that take turns. Their clients are on one node,
 * and pass a token over datagram sockets; all but its holder sleep. In each
 * cycle every trial has one turn, in a seeded random order.
 *
 * A trial that dies with the token leaves the others asleep. The harness, which
 * sees the failure, ends them.
 */
#ifndef BENCH_TURN_ORDER_H
#define BENCH_TURN_ORDER_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_SLOTS 32
#define SLOT_NAME_SIZE 8

struct turn_token {
	char secret[40]; /* any local user can write to the sockets */
	uint64_t rng_state;
	/* These have a bit for each slot. */
	uint32_t playing, due_in_cycle;
	uint64_t turn_ns; /* any trial may shorten it */
};

struct turn_order {
	int fd;
	unsigned slot, slots;
	char names[MAX_SLOTS][SLOT_NAME_SIZE];
	struct turn_token token;
};

/* Says "ready", and reads "SECRET SEED NAME..." from stdin. */
int turn_order_join(struct turn_order *t);
/* Takes that line. The first slot then holds the token. */
int turn_order_parse(struct turn_order *t, const char *own_name, char *line);
/* Chooses the slot that has the next turn. Some slot must be playing. */
unsigned turn_order_draw(struct turn_token *token);
/* Hands the token on, and sleeps until it is back. */
int turn_order_pass(struct turn_order *t);
/* Hands the token on for good, and sleeps until every trial has done so. */
int turn_order_leave(struct turn_order *t);

#endif
