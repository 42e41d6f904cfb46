#include "common.h"

#include "rdm.h"

#include "figures.h"

#define RECEIVES 8
#define PAUSE_US 5000

/* The client never waits for the server, which has few receives, and pauses. */
static void one_round(void)
{
	for (int i = 0; i < WINDOW; i++) {
		POST(rank ? fi_send(ep, buffer, SIZE, desc, peer(0), CONTEXT)
			  : fi_recv(ep, buffer, SIZE, desc, -1, CONTEXT));
		while (pending >= (rank ? WINDOW : RECEIVES))
			progress(SLEEPS);
	}
	wait_for_all();
	if (!rank)
		usleep(PAUSE_US);
}
