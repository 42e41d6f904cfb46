/*
 * One-sided reads and writes. The server only keeps its provider moving.
 * Remote CQ data can use up receives, so with it, writes run as a stream does.
 */
#include "workloads/workload.h"

static int one_sided_client(struct session *s)
{
	struct link *l = &s->link;

	while (!s->window.over) {
		unsigned room =
			(unsigned)(s->options->window - l->sends_pending);

		if ((room && link_post(l, room) < 0) || session_make_room(s))
			return -1;
	}
	s->delivered = l->counts.sent;
	return session_finish(s);
}

static int write_client(struct session *s)
{
	return s->options->cq_data ? stream_client(s) : one_sided_client(s);
}

static int write_server(struct session *s)
{
	return s->options->cq_data ? stream_server(s) : session_finish(s);
}

static void write_adjust(struct link_plan *plan, const struct options *o)
{
	if (o->cq_data)
		plan->transfer = TRANSFER_WRITE_DATA;
}

const struct workload_ops workload_read = {
	.name = "read",
	.summary = "RMA reads, --window in flight",
	.transfer = TRANSFER_READ,
	.client = one_sided_client,
	.server = session_finish,
};

const struct workload_ops workload_write = {
	.name = "write",
	.summary = "RMA writes, --window in flight; see --cq-data",
	.transfer = TRANSFER_WRITE,
	.client = write_client,
	.server = write_server,
	.adjust = write_adjust,
};
