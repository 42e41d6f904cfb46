/*
 * A sweep: one process runs one trial after another. The harness writes each
 * trial's command line to stdin, and the process says "idle" between them.
 */
#ifndef BENCH_SWEEP_H
#define BENCH_SWEEP_H

#include <stdio.h>

#define SWEEP_MOST_WORDS 512
#define SWEEP_MOST_BYTES 65536

struct sweep_order {
	int argc;
	char *argv[SWEEP_MOST_WORDS + 1];
	char text[SWEEP_MOST_BYTES];
};

/*
 * Reads words that each end in a NUL, up to an empty one. Returns 1, or 0 if
 * the input has ended, or -1.
 */
int sweep_read_order(FILE *in, struct sweep_order *order);
/* Runs trials until the input ends or one fails. */
void sweep_run(void);

#endif
