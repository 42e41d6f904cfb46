#include "core/verify.h"
#include "support/startup.h"

#define STRAGGLING_NS (500 * NS_PER_MS)

/*
 * The pattern varies along the buffer, so that a misplaced fragment shows.
 *
 * Payloads share their receive buffer with CTRL_END, the one control message
 * that travels their way, and either may land on the other. So a payload
 * starts with that message, and neither harms the other.
 */
static unsigned char pattern(size_t offset, unsigned seed)
{
	return (unsigned char)((uint32_t)(offset + seed) * 2654435761U >> 24);
}

static int move_one_payload(struct session *s)
{
	if (!is_server(s->options) && session_send(s))
		return -1;
	/* The target of plain RMA sees only the end of the phase. */
	if (endpoint_is_one_sided(&s->endpoint))
		return session_finish(s);
	if (!is_server(s->options))
		return session_flush(s, &s->endpoint);
	for (struct endpoint *e = s->peers; e < s->peers + s->peer_count; e++)
		if (session_await_from(s, e, 1) || endpoint_refill(e))
			return -1;
	return 0;
}

/* The target of RMA can look at the first buffer, but a receive takes any. */
static bool lands_in_any_buffer(const struct endpoint *e)
{
	return e->memory.buffers > 1 && e->landing == LANDS_IN_RECEIVE &&
	       !e->takes_only_ctrl;
}

/* Without this order, the message that ends a phase may overtake a write. */
static bool may_land_late(const struct session *s)
{
	const struct fi_info *info = s->fabric.info;

	return info && s->endpoint.landing == LANDS_AT_TARGET &&
	       !(info->rx_attr->msg_order & FI_ORDER_SAW);
}

static int await_late_write(struct session *s)
{
	const struct memory *m = &s->endpoint.memory;

	for (uint64_t end = now_ns() + STRAGGLING_NS;
	     memcmp(m->rx, m->spare, s->endpoint.size) != 0 && now_ns() < end;)
		if (waiter_read(&s->waiter) < 0)
			return -1;
	return 0;
}

static bool is_destination(const struct session *s)
{
	return s->plan.transfer->fetches ||
	       is_server(s->options) !=
		       (s->endpoint.landing == LANDS_AT_INITIATOR);
}

/* A client's totals include its children's, which may have other buffers. */
static bool got_replies(const struct endpoint *e)
{
	return !e->takes_only_ctrl && !e->has_children &&
	       (e->earlier.received || e->counts.received);
}

static int check_landed(struct session *s)
{
	const struct endpoint *e = &s->endpoint;

	/* Where receives have their own buffers, arriving checks a payload. */
	if (e->memory.slots || lands_in_any_buffer(e))
		return 0;
	if (may_land_late(s) && await_late_write(s))
		return -1;
	return memory_check_payload(&e->memory, e->memory.rx, e->size);
}

int verify_last_payload(struct session *s)
{
	if (s->plan.transfer->accumulates)
		return 0;
	if (is_destination(s) || got_replies(&s->endpoint))
		return check_landed(s);
	return 0;
}

/* The target starts with the pattern: a sum doubles it, a fetch returns it. */
static void expect_sum(const struct memory *m, size_t size)
{
	memcpy(m->rx, m->tx, size);
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, m->tx + at, sizeof(word));
		word += word;
		memcpy(m->spare + at, &word, sizeof(word));
	}
}

static void fill_buffers(const struct session *s, unsigned seed)
{
	const struct endpoint *e = &s->endpoint;
	unsigned char *restrict tx = e->memory.tx, *restrict rx = e->memory.rx;
	const size_t size = e->size;

	for (size_t i = 0; i < size; i++)
		tx[i] = pattern(i, seed);
	memcpy(tx, memory_ctrl_msg(&e->memory, CTRL_END),
	       min_u64(size, e->ctrl_length));
	for (size_t i = 0; i < size; i++)
		rx[i] = ~tx[i];
	memcpy(e->memory.spare, tx, size);
	for (size_t i = 1; i < e->memory.buffers; i++) {
		memcpy(tx + memory_offset(&e->memory, i), tx, size);
		memcpy(rx + memory_offset(&e->memory, i), rx, size);
	}
	if (s->plan.transfer->accumulates && is_server(s->options))
		expect_sum(&e->memory, size);
}

int verify_payload(struct session *s, unsigned seed)
{
	struct endpoint *e = &s->endpoint;
	const bool checked_payloads = e->checks_payloads;

	/* A peer may still be fetching a payload with the old pattern. */
	if (session_barrier(s))
		return -1;
	fill_buffers(s, seed);
	e->rotation.sent = 0;
	endpoint_check_payloads(e, checked_payloads || lands_in_any_buffer(e));
	session_reset(s);
	if (session_barrier(s))
		return -1;
	startup_resume();
	if (move_one_payload(s))
		return -1;
	startup_lap(STARTUP_FIRST_MESSAGE);
	endpoint_check_payloads(e, checked_payloads);
	return is_destination(s) ? check_landed(s) : 0;
}
