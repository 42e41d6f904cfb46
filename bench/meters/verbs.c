/* What the tap saw libfabric ask of the device. */
#include <dlfcn.h>

#include "meters/meter.h"
#include "tap/verbs.h"

struct verbs_state {
	const struct tap_verbs *tap;
	struct verbs_counts before, after;
};

static void verbs_open(struct meter *m, const struct options *o)
{
	struct verbs_state *s = m->state;

	(void)o;
	s->tap = dlsym(RTLD_DEFAULT, TAP_VERBS);
	if (!s->tap)
		meter_unavailable(m, "libfabdiff-tap.so is not in LD_PRELOAD, "
				     "or was built without "
				     "libibverbs' headers; install them and "
				     "clear fabdiff's cache");
}

static void verbs_start(struct meter *m)
{
	struct verbs_state *s = m->state;

	/* Every trial has sent by now; a provider may open a device and not use
	 * it. */
	if (!s->tap->counts.requests)
		meter_unavailable(
			m, "this provider posts nothing through ibv_post_send");
	s->before = s->tap->counts;
}

static void verbs_stop(struct meter *m)
{
	struct verbs_state *s = m->state;

	s->after = s->tap->counts;
}

static void verbs_write(const struct meter *m, struct json *j)
{
	const struct verbs_state *s = m->state;

#define WRITE_COUNT(name) json_u64(j, #name, s->after.name - s->before.name);
#define WRITE_ATTRIBUTE(name) json_u64(j, #name, s->tap->qp.name);
	json_open_object(j, "counts");
	VERBS_COUNTS(WRITE_COUNT)
	json_close_object(j);
	if (!s->tap->has_qp)
		return;
	json_open_object(j, "qp");
	QP_ATTRIBUTES(WRITE_ATTRIBUTE)
	json_close_object(j);
}

const struct meter_ops meter_verbs = {
	.name = "verbs",
	.state_size = sizeof(struct verbs_state),
	.layer = METER_INNER,
	.wanted = meter_wanted_when_counting,
	.open = verbs_open,
	.start = verbs_start,
	.stop = verbs_stop,
	.write = verbs_write,
};
