/*
 * Every client streams to the one server, through one rdm endpoint each. A
 * client's rank is its tag, and the server posts receives and gives credits
 * for each tag, as MPI and storage servers do for each source.
 *
 * Latency runs from posting a message that earns a credit until that credit
 * arrives, so it shows how long messages queue at the receiver.
 */
#include "workloads/stream.h"

/* messages_per_credit() leaves at most three credits outstanding. */
#define MAX_CREDITS_DUE 4

struct stopwatch {
	uint64_t started, start_ns[MAX_CREDITS_DUE];
};

static void time_credits(struct session *s, const struct stopwatch *w,
			 uint64_t now)
{
	struct histogram *h = &s->latency;

	while (h->count < s->endpoint.counts.received)
		histogram_add(h, now - w->start_ns[h->count % MAX_CREDITS_DUE]);
}

static int incast_client(struct session *s)
{
	const uint64_t per_credit = messages_per_credit(s->options);
	struct endpoint *e = &s->endpoint;
	struct stopwatch w = {0};

	while (!s->window.over) {
		uint64_t room = e->counts.received * per_credit +
				s->options->in_flight - e->counts.sent;
		int posted = 0;

		/* Only a credit makes room, so an idle step reads no clock. */
		if (room) {
			uint64_t now = now_ns();

			time_credits(s, &w, now);
			if (endpoint_refill(e) ||
			    (posted = endpoint_post(e, (unsigned)room)) < 0)
				return -1;
			while (w.started < e->counts.sent / per_credit)
				w.start_ns[w.started++ % MAX_CREDITS_DUE] = now;
		}
		if ((uint64_t)posted < room ? session_make_room(s)
					    : session_step(s))
			return -1;
	}
	/* The last credits are timed too, since they may be the slowest. */
	while (s->latency.count < w.started) {
		if (session_await(s, s->latency.count + 1))
			return -1;
		time_credits(s, &w, now_ns());
	}
	return session_finish(s);
}

struct sender {
	uint64_t credited;
	bool has_ended;
};

static int give_credits(struct session *s, struct endpoint *e,
			struct sender *sender)
{
	const uint64_t per_credit = messages_per_credit(s->options);

	for (;; sender->credited += per_credit) {
		/* A credit promises posted receives, so refill first. */
		if (e->spent_receives && endpoint_refill(e))
			return -1;
		if (e->counts.received - sender->credited < per_credit)
			return 0;
		if (session_send_ctrl(s, e, CTRL_CREDIT))
			return -1;
	}
}

static int incast_server(struct session *s)
{
	struct sender senders[MAX_RANKS] = {{0}};
	unsigned sending = s->peer_count;

	while (sending) {
		struct endpoint *e = endpoint_take_touched(&s->endpoint);
		struct sender *sender;

		s->delivered = s->endpoint.children_received;
		if (!e) {
			if (session_step(s))
				return -1;
			continue;
		}
		sender = &senders[e - s->peers];
		if (!e->counts.ended && give_credits(s, e, sender))
			return -1;
		sending -= e->counts.ended && !sender->has_ended;
		sender->has_ended = e->counts.ended;
	}
	if (session_finish(s))
		return -1;
	s->delivered = s->endpoint.children_received;
	return 0;
}

static const struct metric_spec metrics[] = {
	{
		.name = "fairness",
		.unit = "index",
		.help = "Jain's index over the senders: 1 if all sent as much",
		.formula = "sent * sent / max(1, (axis_ranks - 1) * "
			   "sum_of_sent_squared)",
		.more_is_better = true,
		.is_count = true,
		.resolution = 0.01,
	},
	{
		.name = "receiver_cpu_us_per_msg",
		.unit = "µs/message",
		.help = "the CPU time of the receiver alone",
		.formula = "per_message(server_cpu_ns / 1000)",
	},
	{0},
};

const struct workload_ops workload_incast = {
	.name = "incast",
	.summary = "all but one of --ranks stream to one receiver",
	.transfer = &transfer_tagged,
	.uses = USES_IN_FLIGHT | USES_SEND_MODES | USES_RANKS | USES_DIRECTED,
	.metrics = metrics,
	.endpoints = NEEDS_RDM,
	.gives_credits = true,
	.window_ms = 200,
	.leaves_endpoint_clean = true,
	.client = incast_client,
	.server = incast_server,
};
