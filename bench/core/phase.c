#include <inttypes.h>

#include "core/phase.h"
#include "support/outcome.h"

int phase_run(struct session *s, const struct workload_ops *workload,
	      uint64_t duration_ns)
{
	int ret;

	window_open(&s->window, now_ns(), duration_ns);
	ret = is_server(s->options) ? workload->server(s) : workload->client(s);
	window_close(&s->window, now_ns(), session_progress(s));
	return ret;
}

static int await_payloads(struct session *s, struct endpoint *from,
			  uint64_t sent)
{
	s->expected = sent;
	s->awaited = from;
	while (from->counts.received < sent)
		if (session_step(s) || endpoint_refill(from))
			return -1;
	s->awaited = NULL;
	if (from->counts.received > sent)
		return fail_as(FAILURE_DUPLICATE_PAYLOAD, 0,
			       "%" PRIu64 " payloads were sent, but %" PRIu64
			       " arrived",
			       sent, from->counts.received);
	return 0;
}

static int reconcile(struct session *s, uint64_t sent[MAX_RANKS])
{
	if (session_gather_sent(s, sent))
		return -1;
	if (!is_server(s->options) || endpoint_is_one_sided(&s->endpoint))
		return 0;
	for (unsigned i = 0; i < s->peer_count; i++)
		if (await_payloads(s, &s->peers[i],
				   sent[FIRST_CLIENT_RANK + i]))
			return -1;
	return 0;
}

int phase_reconcile(struct session *s)
{
	uint64_t sent[MAX_RANKS];

	return reconcile(s, sent);
}

int phase_settle(struct session *s)
{
	uint64_t sent[MAX_RANKS];

	if (reconcile(s, sent))
		return -1;
	/* Late payloads may need the client's provider to keep moving. */
	if (!endpoint_is_one_sided(&s->endpoint) &&
	    sent[SERVER_RANK] != sent[FIRST_CLIENT_RANK] && session_barrier(s))
		return -1;
	session_reset(s);
	return 0;
}

void phase_blame_lost_payloads(const struct session *s)
{
	if (s->awaited && s->expected > s->awaited->counts.received)
		outcome_set(OUTCOME_FAILED, FAILURE_LOST_PAYLOAD, 0,
			    "payloads were lost: %" PRIu64
			    " were sent, and only %" PRIu64 " arrived",
			    s->expected, s->awaited->counts.received);
}
