/*
 * The hand-over between trials that take turns. Their clients are on one node,
 * and pass a baton over datagram sockets; all but its holder sleep. In each
 * cycle every trial has one turn, in a seeded random order.
 *
 * A trial that dies with the baton leaves the others asleep. The harness, which
 * sees the failure, ends them.
 */
#ifndef BENCH_ROTA_H
#define BENCH_ROTA_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_SEATS 32
#define ROTA_NAME_SIZE 8

struct baton {
	char secret[40]; /* any local user can write to the sockets */
	uint64_t dice;
	/* These have a bit for each seat. */
	uint32_t playing, due_in_cycle;
	uint64_t turn_ns; /* any trial may shorten it */
};

struct rota {
	int fd;
	unsigned seat, seats;
	char names[MAX_SEATS][ROTA_NAME_SIZE];
	struct baton baton;
};

/* Says "ready", and reads "SECRET SEED NAME..." from stdin. */
int rota_join(struct rota *r);
/* Takes that line. The first seat then holds the baton. */
int rota_parse(struct rota *r, const char *own_name, char *line);
/* Chooses the seat that has the next turn. Some seat must be playing. */
unsigned rota_draw(struct baton *baton);
/* Hands the baton on, and sleeps until it is back. */
int rota_pass(struct rota *r);
/* Hands the baton on for good, and sleeps until every trial has done so. */
int rota_leave(struct rota *r);

#endif
