#include "common.h"

#include "rdm.h"

#include "figures.h"

#define REPLY 1
#define SEND(size, tag) fi_send(ep, buffer, size, desc, peer(!rank), CONTEXT)
#define RECV(size, tag) fi_recv(ep, buffer + SIZE, size, desc, -1, CONTEXT)
#define ARRIVES_FIRST 0

static void post_receives(void)
{
	for (int i = 0; i < WINDOW; i++)
		POST(RECV(SIZE, 1));
}

/* The client sends a window of messages, and the server replies to the last. */
static void one_round(void)
{
	static int has_begun;

	if (rank) {
		POST(RECV(REPLY, 2));
		for (int i = 0; i < WINDOW; i++)
			POST(SEND(SIZE, 1));
		if (ARRIVES_FIRST)
			POST(SEND(1, 2));
		wait_for_all();
		return;
	}
	if (ARRIVES_FIRST) {
		POST(RECV(1, 2));
		wait_for_all();
	}
	if (ARRIVES_FIRST || !has_begun++)
		post_receives();
	wait_for_all();
	if (!ARRIVES_FIRST)
		post_receives();
	POST(SEND(REPLY, 2));
}
