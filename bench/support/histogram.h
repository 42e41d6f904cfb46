/* Latencies in nanoseconds, in buckets at most 1/128 of their value wide. */
#ifndef BENCH_HISTOGRAM_H
#define BENCH_HISTOGRAM_H

#include <stdint.h>

#include "support/json.h"

#define HISTOGRAM_BITS 7
#define HISTOGRAM_BUCKETS ((65 - HISTOGRAM_BITS) << HISTOGRAM_BITS)

struct histogram {
	uint64_t count;
	uint64_t max;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t ns)
{
	int shift = 63 - HISTOGRAM_BITS -
		    __builtin_clzll(ns | 1U << HISTOGRAM_BITS);

	return (unsigned)(((uint64_t)shift << HISTOGRAM_BITS) + (ns >> shift));
}

static inline void histogram_add(struct histogram *h, uint64_t ns)
{
	h->buckets[histogram_bucket(ns)]++;
	h->count++;
	if (ns > h->max)
		h->max = ns;
}

/* Interpolates between buckets. An empty histogram gives 0. */
double histogram_quantile(const struct histogram *h, double quantile);
/* Converts between this machine's byte order and little-endian, either way. */
void histogram_swap_bytes(struct histogram *h);
void histogram_clear(struct histogram *h);
/* Adds `from` to `to`, and empties `from`. */
void histogram_move(struct histogram *to, struct histogram *from);
void histogram_write(const struct histogram *h, struct json *j,
		     const char *key);

#endif
