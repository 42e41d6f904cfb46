#include <endian.h>
#include <string.h>

#include "support/histogram.h"
#include "support/util.h"

/* Records keep four buckets per doubling, which is plenty for a chart. */
#define MERGED_BUCKETS 32

static int shift_of(unsigned bucket)
{
	int row = (int)(bucket >> HISTOGRAM_BITS);

	return row ? row - 1 : 0;
}

static uint64_t lower_edge(unsigned bucket)
{
	int shift = shift_of(bucket);

	return (bucket - ((uint64_t)shift << HISTOGRAM_BITS)) << shift;
}

static double middle_of(const struct histogram *h, unsigned bucket)
{
	uint64_t low = lower_edge(bucket);
	uint64_t high = low + (UINT64_C(1) << shift_of(bucket)) - 1;

	return ((double)low + (double)min_u64(high, h->max)) / 2;
}

/* Buckets past the largest value are empty, and most of a histogram. */
static unsigned used_buckets(const struct histogram *h)
{
	return histogram_bucket(h->max) + 1;
}

/*
 * This is Parzen's mid-quantile: it interpolates between the middles of the
 * occupied buckets. Some clocks step by 10 ns, and a plain median would too.
 */
double histogram_quantile(const struct histogram *h, double quantile)
{
	double rank = quantile * (double)h->count, below = 0;
	double last_rank = 0, last_value = -1;

	for (unsigned i = 0, end = used_buckets(h); i < end; i++) {
		double middle_rank = below + (double)h->buckets[i] / 2, value;

		if (!h->buckets[i])
			continue;
		value = middle_of(h, i);
		if (rank <= middle_rank && last_value < 0)
			return value;
		if (rank <= middle_rank)
			return last_value + (value - last_value) *
						    (rank - last_rank) /
						    (middle_rank - last_rank);
		below += (double)h->buckets[i];
		last_rank = middle_rank;
		last_value = value;
	}
	return (double)h->max;
}

static void write_buckets(const struct histogram *h, struct json *j)
{
	json_open_array(j, "buckets");
	for (unsigned first = 0; first < HISTOGRAM_BUCKETS;
	     first += MERGED_BUCKETS) {
		uint64_t count = 0;

		for (unsigned i = 0; i < MERGED_BUCKETS; i++)
			count += h->buckets[first + i];
		if (!count)
			continue;
		json_open_array(j, NULL);
		json_u64(j, NULL, lower_edge(first));
		json_u64(j, NULL, count);
		json_close_array(j);
	}
	json_close_array(j);
}

void histogram_write(const struct histogram *h, struct json *j, const char *key)
{
	if (!h->count) {
		json_null(j, key);
		return;
	}
	json_open_object(j, key);
	json_u64(j, "count", h->count);
	json_u64(j, "p50_ns", (uint64_t)histogram_quantile(h, 0.5));
	json_u64(j, "p99_ns", (uint64_t)histogram_quantile(h, 0.99));
	json_u64(j, "p50_ps", (uint64_t)(1e3 * histogram_quantile(h, 0.5)));
	json_u64(j, "max_ns", h->max);
	write_buckets(h, j);
	json_close_object(j);
}

void histogram_swap_bytes(struct histogram *h)
{
	h->count = htole64(h->count);
	h->max = htole64(h->max);
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		h->buckets[i] = htole64(h->buckets[i]);
}

void histogram_clear(struct histogram *h)
{
	memset(h->buckets, 0, used_buckets(h) * sizeof(*h->buckets));
	h->count = h->max = 0;
}

void histogram_move(struct histogram *to, struct histogram *from)
{
	for (unsigned i = 0, end = used_buckets(from); i < end; i++)
		to->buckets[i] += from->buckets[i];
	to->count += from->count;
	to->max = max_u64(to->max, from->max);
	histogram_clear(from);
}
