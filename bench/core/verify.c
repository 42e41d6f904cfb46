#include "core/verify.h"

/* Varies along the buffer, so that a misplaced fragment shows. */
static unsigned char pattern(size_t offset, unsigned seed)
{
	return (unsigned char)((uint32_t)(offset + seed) * 2654435761U >> 24);
}

static int await_arrival(struct session *s)
{
	struct link *l = &s->link;

	if (link_is_one_sided(l))
		return 0;
	/* A large payload may complete after the note that follows it. */
	while (!l->counts.received)
		if (session_turn(s))
			return -1;
	return link_refill(l);
}

static bool is_destination(const struct session *s)
{
	return is_server(s->options) != (s->link.transfer == TRANSFER_READ);
}

int verify_last_payload(const struct session *s)
{
	const struct link *l = &s->link;

	/* A payload that lands in a slot is checked as it arrives. */
	if (!is_destination(s) || l->memory.slots)
		return 0;
	return memory_check_payload(&l->memory, l->memory.rx, l->size);
}

int verify_payload(struct session *s, unsigned seed)
{
	const struct memory *m = &s->link.memory;

	/* The peer may still be fetching a payload with the old pattern. */
	if (session_barrier(s))
		return -1;
	/* Both peers send the pattern, so a note that lands on it does no harm.
	 */
	for (size_t i = 0; i < s->link.size; i++) {
		m->tx[i] = m->spare[i] = pattern(i, seed);
		m->rx[i] = (unsigned char)~pattern(i, seed);
	}
	session_reset(s);
	if (session_barrier(s) || (!is_server(s->options) && session_send(s)) ||
	    session_finish(s) || (is_destination(s) && await_arrival(s)))
		return -1;
	return verify_last_payload(s);
}
