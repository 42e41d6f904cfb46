/*
 * NIC and AER counters, each named by a --counter LABEL=PATH, or by
 * LABEL=ethtool:INTERFACE:NAME. All users of the device share them. They are
 * too slow to read for each turn, so in turns a counter that moved has no
 * count, and is listed in "shared".
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "meters/ethtool.h"
#include "meters/meter.h"
#include "meters/sysfs.h"

/* The kernel serves hw_counters from a cache that lives for 10 ms. */
#define CACHE_LIFESPAN_NS (15 * NS_PER_MS)

struct sysfs_state {
	const struct text_list *specs;
	bool takes_turns;
	uint64_t values[2][TEXT_LIST_MAX];
	bool unreadable[TEXT_LIST_MAX];
};

bool sysfs_parse_counter(const char *text, uint64_t *value)
{
	const char *end = text + strlen(text), *word;
	char *rest;

	while (end > text && isspace((unsigned char)end[-1]))
		end--;
	for (word = end; word > text && !isspace((unsigned char)word[-1]);)
		word--;
	*value = strtoull(word, &rest, 10);
	return isdigit((unsigned char)*word) && rest == end;
}

bool sysfs_difference(uint64_t before, uint64_t after, bool sticks,
		      uint64_t *difference)
{
	*difference = after - before;
	if (sticks)
		return after >= before && after != 0xf && after != UINT8_MAX &&
		       after != UINT16_MAX && after != UINT32_MAX &&
		       after != UINT64_MAX;
	if (after < before)
		*difference = (uint32_t)*difference;
	return after >= before || before <= UINT32_MAX;
}

static bool sysfs_wanted(const struct options *o)
{
	return o->counters.count;
}

static void sysfs_open(struct meter *m, const struct options *o)
{
	struct sysfs_state *s = m->state;

	s->specs = &o->counters;
	s->takes_turns = o->takes_turns;
}

static bool read_counter(const char *place, uint64_t *value)
{
	static const char prefix[] = "ethtool:";
	char text[1024];

	if (!strncmp(place, prefix, strlen(prefix)))
		return ethtool_read(place + strlen(prefix), value);
	return meter_read_file(place, text, sizeof(text)) &&
	       sysfs_parse_counter(text, value);
}

static void sample(struct sysfs_state *s, int edge)
{
	for (unsigned i = 0; i < s->specs->count; i++) {
		const char *equals = strchr(s->specs->items[i], '=');

		if (!equals || !read_counter(equals + 1, &s->values[edge][i]))
			s->unreadable[i] = true;
	}
}

static void sysfs_start(struct meter *m)
{
	sample(m->state, 0);
}

static void sysfs_stop(struct meter *m)
{
	sleep_until_ns(now_ns() + CACHE_LIFESPAN_NS);
	sample(m->state, 1);
}

#define LABEL_SIZE 128

/* Gives a counter's label, and its change if that is known. */
static bool change_of(const struct sysfs_state *s, unsigned index,
		      char label[LABEL_SIZE], uint64_t *change)
{
	const char *spec = s->specs->items[index];

	snprintf(label, LABEL_SIZE, "%.*s", (int)strcspn(spec, "="), spec);
	return !s->unreadable[index] &&
	       sysfs_difference(s->values[0][index], s->values[1][index],
				strstr(spec, "/counters/"), change);
}

static void sysfs_write(const struct meter *m, struct json *j)
{
	const struct sysfs_state *s = m->state;
	char label[LABEL_SIZE];
	bool has_gaps = false;
	uint64_t change;

	json_open_object(j, "counts");
	for (unsigned i = 0; i < s->specs->count; i++) {
		bool is_known = change_of(s, i, label, &change);

		if (is_known && !(s->takes_turns && change))
			json_u64(j, label, change);
		else
			json_null(j, label);
		has_gaps |= !is_known;
	}
	json_close_object(j);
	json_open_array(j, "shared");
	for (unsigned i = 0; s->takes_turns && i < s->specs->count; i++)
		if (change_of(s, i, label, &change) && change)
			json_string(j, NULL, label);
	json_close_array(j);
	if (has_gaps)
		json_string(j, "reason",
			    "the counter cannot be read, is stuck at its "
			    "limit, or was reset");
}

const struct meter_ops meter_sysfs = {
	.name = "sysfs",
	.state_size = sizeof(struct sysfs_state),
	.layer = METER_SLOW,
	.wanted = sysfs_wanted,
	.open = sysfs_open,
	.start = sysfs_start,
	.stop = sysfs_stop,
	.write = sysfs_write,
};
