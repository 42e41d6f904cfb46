/* As fast as credits allow. A receive is posted for every message in flight. */
#include "support/util.h"
#include "workloads/workload.h"

/* Two credits a window keep the sender busy while one is on its way. */
static uint64_t messages_per_credit(const struct options *o)
{
	return max_u64(1, o->window / 2);
}

int stream_client(struct session *s)
{
	const uint64_t per_credit = messages_per_credit(s->options);
	const uint64_t window = s->options->window;
	struct link *l = &s->link;

	while (!s->window.over) {
		uint64_t room = l->counts.received * per_credit + window -
				l->counts.sent;
		int posted = 0;

		if (l->spent_receives && link_refill(l))
			return -1;
		if (room && (posted = link_post(l, (unsigned)room)) < 0)
			return -1;
		if ((uint64_t)posted < room ? session_make_room(s)
					    : session_turn(s))
			return -1;
	}
	return session_finish(s);
}

int credit_server(struct session *s, uint64_t credit_every)
{
	struct link *l = &s->link;
	uint64_t credited = 0;

	while (!l->counts.ended) {
		/* A credit promises a posted receive, so refill first. */
		if (l->spent_receives && link_refill(l))
			return -1;
		if (l->counts.received - credited >= credit_every) {
			int posted = link_post_note(l, NOTE_CREDIT);

			if (posted > 0)
				credited += credit_every;
			else if (posted || session_make_room(s))
				return -1;
		} else if (session_turn(s)) {
			return -1;
		}
	}
	s->delivered = l->counts.received;
	return session_finish(s);
}

int stream_server(struct session *s)
{
	return credit_server(s, messages_per_credit(s->options));
}

const struct workload_ops workload_stream = {
	.name = "stream",
	.summary = "one-way sends, --window in flight, with credits",
	.transfer = TRANSFER_SEND,
	.has_send_modes = true,
	.client = stream_client,
	.server = stream_server,
};
