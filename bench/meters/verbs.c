/* What the tap saw libfabric ask of the device. */
#include <dlfcn.h>

#include "meters/meter.h"
#include "tap/verbs.h"

struct verbs_state {
	__typeof__(fabdiff_tap_read) *read;
	struct tap_verbs before, after;
};

static void verbs_open(struct meter *m, const struct options *o)
{
	struct verbs_state *s = m->state;

	(void)o;
	s->read = dlsym(RTLD_DEFAULT, TAP_READ);
	if (!s->read)
		meter_unavailable(m, "libfabdiff-tap.so is not in LD_PRELOAD, "
				     "or was built without "
				     "libibverbs' headers; install them and "
				     "clear fabdiff's cache");
}

static void verbs_start(struct meter *m)
{
	struct verbs_state *s = m->state;

	s->read(&s->before);
	/* Every trial has sent by now; no requests means an unused device. */
	if (!s->before.counts.requests)
		meter_unavailable(
			m, "this provider posts nothing through ibv_post_send");
}

static void verbs_stop(struct meter *m)
{
	struct verbs_state *s = m->state;

	s->read(&s->after);
}

static void verbs_write(const struct meter *m, struct json *j)
{
	const struct verbs_state *s = m->state;

#define WRITE_COUNT(name)                                                      \
	json_u64(j, #name, s->after.counts.name - s->before.counts.name);
#define WRITE_ATTRIBUTE(name) json_u64(j, #name, s->after.qp.name);
	json_open_object(j, "counts");
	VERBS_COUNTS(WRITE_COUNT)
	json_close_object(j);
	if (!s->after.has_qp)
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
