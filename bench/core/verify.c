#include "core/verify.h"

/*
 * The pattern varies along the buffer, so that a misplaced fragment shows.
 *
 * Payloads share their receive buffer with CTRL_END, the one control message
 * that travels their way, and either may land on the other. So the pattern
 * starts with that message, and neither harms the other.
 */
static unsigned char pattern(const struct endpoint *e, size_t offset,
			     unsigned seed)
{
	if (offset < e->ctrl_length)
		return memory_ctrl_msg(&e->memory, CTRL_END)[offset];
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

int verify_last_payload(const struct session *s)
{
	const struct endpoint *e = &s->endpoint;
	bool is_destination =
		is_server(s->options) != (e->landing == LANDS_AT_INITIATOR);

	/* A payload that lands in a slot is checked as it arrives. */
	if (!is_destination || e->memory.slots)
		return 0;
	return memory_check_payload(&e->memory, e->memory.rx, e->size);
}

int verify_payload(struct session *s, unsigned seed)
{
	const struct endpoint *e = &s->endpoint;
	const struct memory *m = &e->memory;

	/* A peer may still be fetching a payload with the old pattern. */
	if (session_barrier(s))
		return -1;
	for (size_t i = 0; i < e->size; i++) {
		m->tx[i] = m->spare[i] = pattern(e, i, seed);
		m->rx[i] = (unsigned char)~m->tx[i];
	}
	session_reset(s);
	if (session_barrier(s) || move_one_payload(s))
		return -1;
	return verify_last_payload(s);
}
