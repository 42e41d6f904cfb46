/* Where a rank's time went, from fi_getinfo() to its first message. */
#ifndef BENCH_STARTUP_H
#define BENCH_STARTUP_H

#include "support/json.h"

enum startup_part {
	STARTUP_GETINFO,
	STARTUP_OPEN,	 /* the fabric, domain, queues, memory and endpoint */
	STARTUP_CONNECT, /* with any wait for a slower peer */
	STARTUP_FIRST_MESSAGE,
	STARTUP_PARTS,
};

/* Starts the clock, or starts it again after work that is our own. */
void startup_resume(void);
/* Adds the time since the last call to a part, until the first message. */
void startup_lap(enum startup_part part);
void startup_write(struct json *j);

#endif
