#include <string.h>

#include "outcome.h"
#include "verify.h"

/* Varies along the buffer, so that a misplaced fragment shows. */
static unsigned char pattern(size_t offset, unsigned seed)
{
	return (unsigned char)((uint32_t)(offset + seed) * 2654435761U >> 24);
}

static int check_pattern(const struct link *l, unsigned seed)
{
	for (size_t i = 0; i < l->size; i++)
		if (l->memory.rx[i] != pattern(i, seed))
			return fail(0,
				    "a payload arrived corrupted at byte %zu "
				    "of %zu",
				    i, l->size);
	return 0;
}

static int await_arrival(struct session *s)
{
	struct link *l = &s->link;

	if (l->transfer == TRANSFER_WRITE || l->transfer == TRANSFER_READ)
		return 0;
	/* A large payload may complete after the note that follows it. */
	while (!l->counts.received)
		if (session_turn(s))
			return -1;
	return link_refill(l);
}

int verify_payload(struct session *s, unsigned seed)
{
	struct link *l = &s->link;
	bool serves = is_server(s->options);
	bool is_destination = serves != (l->transfer == TRANSFER_READ);

	/* Both peers hold the pattern, so the notes that land on it leave it
	 * whole. */
	for (size_t i = 0; i < l->size; i++) {
		l->memory.tx[i] = pattern(i, seed);
		l->memory.rx[i] = (unsigned char)~pattern(i, seed);
	}
	session_reset(s);
	if (session_barrier(s) || (!serves && session_send(s)) ||
	    session_finish(s))
		return -1;
	if (is_destination && (await_arrival(s) || check_pattern(l, seed)))
		return -1;
	return 0;
}
