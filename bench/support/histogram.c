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

uint64_t histogram_quantile(const struct histogram *h, double quantile)
{
	double rank = quantile * (double)h->count;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		double here = (double)h->buckets[i];
		double width = (double)((UINT64_C(1) << shift_of(i)) - 1);

		if (here > 0 && rank <= here)
			return min_u64(h->max,
				       lower_edge(i) +
					       (uint64_t)(width * rank / here));
		rank -= here;
	}
	return h->max;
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
	json_u64(j, "p50_ns", histogram_quantile(h, 0.5));
	json_u64(j, "p99_ns", histogram_quantile(h, 0.99));
	json_u64(j, "p999_ns", histogram_quantile(h, 0.999));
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

void histogram_move(struct histogram *to, struct histogram *from)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		to->buckets[i] += from->buckets[i];
	to->count += from->count;
	to->max = max_u64(to->max, from->max);
	memset(from, 0, sizeof(*from));
}
