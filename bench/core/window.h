/*
 * The timed window and its time series. The event loop pays for each step
 * from an allowance and reads the clock only when that is spent, so a fast
 * stream reads it once in many messages. No signal or thread is involved:
 * either would add wake-ups and syscalls to what is being measured.
 */
#ifndef BENCH_WINDOW_H
#define BENCH_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

#include "support/json.h"

#define WINDOW_MAX_SAMPLES 128

enum step_cost {
	STEP_EMPTY = 1,
	STEP_BUSY = 16,
	STEP_LONG = 1024, /* spends any allowance */
};

struct window {
	int allowance;
	int stride;
	bool over;
	uint64_t goal; /* if set, this much progress ends it, and time does not
			*/
	uint64_t start_ns, due_ns, end_ns;
	uint64_t checked_ns, check_every_ns;

	uint64_t progress, progress_ns;
	uint64_t longest_stall_ns;

	uint64_t sample_every_ns, next_sample_ns;
	unsigned sample_count;
	struct sample {
		uint64_t ns, progress;
	} samples[WINDOW_MAX_SAMPLES];
};

/* progress counts the payloads sent so far, or else those received. */
void window_open(struct window *w, uint64_t now, uint64_t duration_ns);
void window_check(struct window *w, uint64_t now, uint64_t progress);
void window_close(struct window *w, uint64_t now, uint64_t progress);
/* Adds a turn to a window that starts at 0, and holds only its own turns. */
void window_append(struct window *w, const struct window *turn,
		   uint64_t duration_ns);
void window_write(const struct window *w, struct json *j);

static inline bool window_check_is_due(struct window *w, enum step_cost cost)
{
	w->allowance -= (int)cost;
	return w->allowance <= 0;
}

#endif
