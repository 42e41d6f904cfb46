#include "common.h"

#include "rdm.h"

#include "figures.h"

#define OPERATION fi_write

/* The server only makes progress, as it waits for the figures. */
static void one_round(void)
{
	for (int i = 0; rank && i < WINDOW; i++)
		POST(OPERATION(ep, buffer, SIZE, desc, peer(0), ranks[0].address, ranks[0].key,
			       CONTEXT));
	wait_for_all();
}
