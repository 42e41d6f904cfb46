/*
 * Computation while a transfer is pending. Round trips alternate: one plain,
 * and one with --compute of work between the send and the wait. What the
 * second saves against doing the two in turn is the overlap.
 */
#include "workloads/pingpong.h"
#include "workloads/work.h"

static uint64_t compute_ns;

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
		for (computed = sent = now_ns(); computed - sent < compute_ns;
		     computed = now_ns())
			work_unit();
		if (session_await(s, s->endpoint.counts.sent))
			return -1;
		end = now_ns();
		/* Latency runs from the work's end until the answer is read. */
		histogram_add(&s->latency, end - computed);
		plain_ns += between - start;
		computing_ns += computed - sent;
		overlapped_ns += end - between;
		start = end;
	}
	session_count(s, "rounds", rounds);
	session_count(s, "plain_ns", plain_ns);
	session_count(s, "computing_ns", computing_ns);
	session_count(s, "overlapped_ns", overlapped_ns);
	s->delivered = s->endpoint.counts.received;
	return session_finish(s);
}

static const struct option_spec options[] = {
	{
		.name = "compute",
		.kind = OPTION_TIME,
		.value = &compute_ns,
		.fallback = "50us",
		.help = "the work to do during each transfer",
	},
	{0},
};

static const struct metric_spec metrics[] = {
	{
		.name = "overlap_share",
		.unit = "share",
		.help = "of the shorter of the transfer and the work, the "
			"share that the other hid",
		.formula = "min(1, max(0, (plain_ns + computing_ns - "
			   "overlapped_ns) / max(1, min(plain_ns, "
			   "computing_ns))))",
		.more_is_better = true,
		.resolution = 0.01,
	},
	{
		.name = "waiting_share",
		.unit = "share",
		.help = "the share of a working round trip that was not spent "
			"on work",
		.formula = "1 - computing_ns / max(1, overlapped_ns)",
	},
	{
		.name = "wakeup_us",
		.unit = "µs",
		.help = "the median time from the end of the work until the "
			"answer is read",
		.formula = "latency_p50_ns / 1000",
	},
	{0},
};

const struct workload_ops workload_overlap = {
	.name = "overlap",
	.summary = "round trips with --compute while they are pending",
	.transfer = &transfer_send,
	.options = options,
	.metrics = metrics,
	.takes_turns = true,
	.goes_by_the_clock = true,
	.leaves_endpoint_clean = true,
	.client = overlap_client,
	.server = echo_server,
};
