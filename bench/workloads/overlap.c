/*
 * Computation while a transfer is pending. Round trips alternate: one plain,
 * and one with --compute of work between the send and the wait. What the
 * second saves against doing the two in turn is the overlap.
 */
#include "workloads/work.h"
#include "workloads/workload.h"

static int overlap_client(struct session *s)
{
	uint64_t rounds = 0, plain_ns = 0, computing_ns = 0, overlapped_ns = 0;

	for (uint64_t start = now_ns(); !s->window.over; rounds++) {
		uint64_t between, sent, computed, end;

		if (round_trip(s))
			return -1;
		between = now_ns();
		if (session_send(s))
			return -1;
		for (computed = sent = now_ns();
		     computed - sent < s->options->compute_ns;
		     computed = now_ns())
			work_unit();
		if (session_await(s, s->link.counts.sent))
			return -1;
		end = now_ns();
		/* From being free to react until the answer is in hand. */
		histogram_add(&s->latency, end - computed);
		plain_ns += between - start;
		computing_ns += computed - sent;
		overlapped_ns += end - between;
		start = end;
	}
	session_note(s, "rounds", rounds);
	session_note(s, "plain_ns", plain_ns);
	session_note(s, "computing_ns", computing_ns);
	session_note(s, "overlapped_ns", overlapped_ns);
	s->delivered = s->link.counts.received;
	return session_finish(s);
}

const struct workload_ops workload_overlap = {
	.name = "overlap",
	.summary = "round trips with --compute while they are pending",
	.transfer = TRANSFER_SEND,
	.client = overlap_client,
	.server = echo_server,
};
