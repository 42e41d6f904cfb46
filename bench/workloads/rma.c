/*
 * One-sided reads and writes. The server only keeps its provider moving.
 * Remote CQ data can use up receives, so with it, writes run as a stream does.
 */
#include "workloads/rma.h"
#include "workloads/stream.h"

static uint64_t has_cq_data;

int one_sided_client(struct session *s)
{
	struct endpoint *e = &s->endpoint;

	while (!s->window.over) {
		unsigned room =
			(unsigned)(s->options->in_flight - e->sends_pending);

		if ((room && endpoint_post(e, room) < 0) ||
		    session_make_room(s))
			return -1;
	}
	s->delivered = e->counts.sent;
	return session_finish(s);
}

static int write_client(struct session *s)
{
	return has_cq_data ? stream_client(s) : one_sided_client(s);
}

static int write_server(struct session *s)
{
	return has_cq_data ? stream_server(s) : session_finish(s);
}

static void write_adjust(struct endpoint_plan *plan, const struct options *o)
{
	(void)o;
	if (has_cq_data)
		plan->transfer = &transfer_write_data;
}

const struct workload_ops workload_read = {
	.name = "read",
	.summary = "RMA reads, --window in flight",
	.transfer = &transfer_read,
	.uses = USES_IN_FLIGHT | USES_BUFFERS,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = one_sided_client,
	.server = session_finish,
};

static const struct option_spec options[] = {
	{
		.name = "cq-data",
		.kind = OPTION_CHOICE,
		.value = &has_cq_data,
		.fallback = "off",
		.help = "whether each write carries remote CQ data",
		.choices = option_off_on,
	},
	{0},
};

const struct workload_ops workload_write = {
	.name = "write",
	.summary = "RMA writes, --window in flight; see --cq-data",
	.transfer = &transfer_write,
	.uses = USES_IN_FLIGHT | USES_BUFFERS,
	.options = options,
	.gives_credits = true,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = write_client,
	.server = write_server,
	.adjust = write_adjust,
};
