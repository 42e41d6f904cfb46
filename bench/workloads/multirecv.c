/*
 * Requests land in FI_MULTI_RECV buffers, and the answers are tagged, as in
 * Mercury. The client sends --window requests and waits for one credit.
 */
#include <stdlib.h>

#include "support/outcome.h"
#include "workloads/lane.h"
#include "workloads/workload.h"

/* Each buffer holds this many bursts, and the other is ready when it fills. */
#define BURSTS_IN_A_BUFFER 2
#define BUFFERS 2
#define MOST_BYTES (1 << 30)
#define BYTES_CHECKED (64 << 10) /* in a timing trial, for each buffer */
#define LONGEST_GAP 63		 /* a provider may align each payload */

/* A completion's context leads back to the buffer, since that comes first. */
struct buffer {
	struct operation op;
	bool is_posted, was_checked;
	size_t landed; /* the payloads since it was posted */
};

struct multirecv {
	struct buffer buffers[BUFFERS];
	unsigned char *bytes;
	size_t buffer_size;
	struct fid_mr *mr;
};

/* A provider may release a buffer in an entry of its own, with no message. */
static void take_request(struct endpoint *lane,
			 const struct fi_cq_msg_entry *entry)
{
	struct buffer *buffer = entry->op_context;

	if (entry->flags & FI_MULTI_RECV)
		buffer->is_posted = false;
	if (entry->len == lane->size) {
		lane->counts.received++;
		buffer->landed++;
	} else if (buffer->is_posted) {
		outcome_set(OUTCOME_FAILED, FAILURE_TRUNCATED_PAYLOAD, 0,
			    "a payload arrived with %zu bytes of %zu",
			    entry->len, lane->size);
	}
}

/* Fails the trial unless a buffer holds so many payloads, with any gaps. */
static void find_payloads(const struct endpoint *e, const unsigned char *next,
			  const unsigned char *end, size_t count)
{
	for (size_t i = 0; i < count; i++, next += e->size) {
		const size_t left = (size_t)(end - next);

		if (left < e->size ||
		    memcmp(next, e->memory.spare, e->size) != 0)
			next = memmem(next, left, e->memory.spare, e->size);
		if (!next) {
			outcome_set(OUTCOME_FAILED, FAILURE_CORRUPT_PAYLOAD, 0,
				    "a payload arrived corrupted in an "
				    "FI_MULTI_RECV buffer");
			return;
		}
	}
}

/*
 * Checks a buffer that was released. A counting trial checks every payload,
 * and wipes them so that stale data cannot pass later. A timing trial checks
 * only the first few, which takes too little time to show.
 */
static void check_buffer(struct session *s, struct buffer *b, size_t size)
{
	const struct endpoint *e = &s->endpoint;
	unsigned char *bytes = b->op.buffer;

	if (s->options->counting) {
		find_payloads(e, bytes, bytes + size, b->landed);
		memset(bytes, 0xff, size);
	} else if (!b->was_checked) {
		size_t few = min_u64(b->landed, 1 + BYTES_CHECKED / e->size);
		size_t span = min_u64(size, few * (e->size + LONGEST_GAP));

		find_payloads(e, bytes, bytes + span, few);
	}
	b->was_checked = true;
	b->landed = 0;
}

static int post_buffers(struct session *s, struct multirecv *m)
{
	for (struct buffer *b = m->buffers; b < m->buffers + BUFFERS; b++) {
		struct iovec iov = {b->op.buffer, m->buffer_size};
		void *desc = fi_mr_desc(m->mr);
		struct fi_msg msg = {&iov, &desc, 1, FI_ADDR_UNSPEC, b, 0};
		ssize_t ret;

		if (b->is_posted)
			continue;
		if (b->landed)
			check_buffer(s, b, m->buffer_size);
		ret = fi_recvmsg(s->endpoint.ep, &msg, FI_MULTI_RECV);
		if (ret && ret != -FI_EAGAIN)
			return fail(ret, "fi_recvmsg with FI_MULTI_RECV");
		b->is_posted = !ret;
	}
	return 0;
}

static int multirecv_server(struct session *s)
{
	struct endpoint *e = &s->endpoint;
	uint64_t releases = 0;

	while (!e->counts.ended) {
		const struct multirecv *m = s->state;

		for (int i = 0; i < BUFFERS; i++)
			releases += !m->buffers[i].is_posted;
		if (post_buffers(s, s->state))
			return -1;
		if (e->children_received <
		    s->delivered + s->options->in_flight) {
			if (session_step(s))
				return -1;
			continue;
		}
		s->delivered += s->options->in_flight;
		if (session_send_ctrl(s, e, CTRL_CREDIT))
			return -1;
	}
	session_count(s, "buffers_posted", releases);
	return session_finish(s);
}

static int multirecv_client(struct session *s)
{
	const uint64_t in_flight = s->options->in_flight;

	for (uint64_t bursts = 1; !s->window.over; bursts++) {
		for (uint64_t i = 0; i < in_flight; i++)
			if (session_send_to(s, s->lanes))
				return -1;
		if (session_await(s, bursts))
			return -1;
	}
	return lane_flush(s, s->lanes) ? -1 : session_finish(s);
}

static int open_buffers(struct session *s, struct multirecv *m)
{
	struct endpoint *e = &s->endpoint;

	m->buffer_size = BURSTS_IN_A_BUFFER * s->options->in_flight * e->size;
	if (!m->buffer_size || m->buffer_size > MOST_BYTES / BUFFERS)
		return unsupported(0, "multirecv needs --window times --size "
				      "to be from 1 byte to 256 MiB");
	m->bytes = malloc(BUFFERS * m->buffer_size);
	if (!m->bytes)
		return fail(-FI_ENOMEM, "the receive buffers");
	memset(m->bytes, 0xff, BUFFERS * m->buffer_size);
	for (size_t i = 0; i < BUFFERS; i++) {
		m->buffers[i].op.owner = s->lanes;
		m->buffers[i].op.buffer = m->bytes + i * m->buffer_size;
	}
	s->lanes->take = take_request;
	if (memory_register(&e->memory, &s->fabric, m->bytes,
			    BUFFERS * m->buffer_size, &m->mr))
		return -1;
	return post_buffers(s, m);
}

static int multirecv_open(struct session *s)
{
	if (lane_open_empty(s, &transfer_send, s->options->in_flight))
		return -1;
	return is_server(s->options) ? open_buffers(s, s->state) : 0;
}

/* A region that is bound to the endpoint must close before it. */
static void multirecv_close(struct session *s)
{
	const struct multirecv *m = s->state;

	if (s->endpoint.memory.bound_to)
		close_if_open(m->mr);
}

static void multirecv_release(struct session *s)
{
	const struct multirecv *m = s->state;

	if (!s->endpoint.memory.bound_to)
		close_if_open(m->mr);
	free(m->bytes);
}

static void multirecv_adjust(struct endpoint_plan *plan,
			     const struct options *o)
{
	plan->depth = plan->receives = 4;
	plan->lanes_depth = plan->children_entries = o->in_flight;
	plan->more_caps = FI_MSG | FI_MULTI_RECV;
	plan->min_multi_recv = is_server(o) ? o->size : 0;
}

static const struct metric_spec metrics[] = {
	{
		.name = "msgs_per_buffer",
		.unit = "messages",
		.help = "the messages that landed in each buffer before the "
			"provider released it",
		.formula = "messages / buffers_posted",
		.more_is_better = true,
		.is_count = true,
	},
	{0},
};

const struct workload_ops workload_multirecv = {
	.name = "multirecv",
	.summary = "bursts of --window messages into FI_MULTI_RECV buffers",
	.transfer = &transfer_tagged,
	.uses = USES_IN_FLIGHT,
	.metrics = metrics,
	.endpoints = NEEDS_RDM,
	.gives_credits = true,
	.takes_turns = true,
	.state_size = sizeof(struct multirecv),
	.open = multirecv_open,
	.close = multirecv_close,
	.release = multirecv_release,
	.client = multirecv_client,
	.server = multirecv_server,
	.adjust = multirecv_adjust,
};
