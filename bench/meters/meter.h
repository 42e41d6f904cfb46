/* Sources of counts. A new one is a file here and a line in all.c. */
#ifndef BENCH_METER_H
#define BENCH_METER_H

#include "core/options.h"
#include "support/json.h"
#include "support/util.h"

/*
 * Slow meters wait for a device, so more traffic follows their start, to wake
 * the cores again. Outer ones start before the ranks agree on the window, and
 * inner ones after that. All stop in the reverse order.
 */
enum meter_layer {
	METER_SLOW,
	METER_OUTER,
	METER_INNER,
};

struct meter {
	const struct meter_ops *ops;
	void *state; /* zeroed, of ops->state_size bytes */
	bool is_running;
	char reason[512]; /* why it has no counts; empty if it has */
};

struct meter_ops {
	const char *name;
	size_t state_size;
	enum meter_layer layer;
	/*
	 * start() and stop() may be called for each turn, and the counts add
	 * up. Any other meter runs from the first turn to the last.
	 */
	bool adds_up;
	/* Optional: whether this trial has the meter. Default: always. */
	bool (*wanted)(const struct options *o);
	/* Optional: runs before libfabric starts any thread. */
	void (*open)(struct meter *m, const struct options *o);
	/* Optional: runs before the warm-up, while all ranks are silent. */
	void (*prepare)(struct meter *m);
	/* Required; none is called once the meter is unavailable. */
	void (*start)(struct meter *m);
	void (*stop)(struct meter *m);
	void (*write)(const struct meter *m, struct json *j);
	/*
	 * Optional: zeroes the counts for the next trial of a sweep. Without
	 * it, the meter is closed and opened again.
	 */
	void (*restart)(struct meter *m);
	/* Optional. */
	void (*close)(struct meter *m);
};

/* A meter that cannot work costs the trial only its own figures. */
void meter_unavailable(struct meter *m, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* A meter that costs time per message has this as its `wanted`. */
bool meter_wanted_when_counting(const struct options *o);
/* Reads a small file into a string. */
bool meter_read_file(const char *path, char *text, size_t size);
/* Gives the size of all of this process's mappings. */
int64_t meter_mapped_bytes(void);

#endif
