/* What each turn of one rank took. */
#ifndef BENCH_TURN_LOG_H
#define BENCH_TURN_LOG_H

#include "core/session.h"

#define MAX_TURNS 1024

/* These clocks tell a rank's own work from the machine's other load. */
struct turn_clocks {
	uint64_t wall_ns;
	uint64_t cpu_ns;     /* of all threads */
	uint64_t helpers_ns; /* of all threads but the caller */
	uint64_t queued_ns;  /* the caller's wait for a core */
};

struct turn {
	uint64_t messages; /* the client's count */
	uint64_t ns, cpu_ns;
	uint64_t p50_ps;       /* 0 if this rank times no message */
	uint64_t displaced_ns; /* spent waiting for a core */
};

struct turn_log {
	int schedstat_fd;
	struct turn_clocks began;
	unsigned count, too_short;
	struct turn turns[MAX_TURNS];
	/* These cover the waits, during which other trials had their turns. */
	uint64_t waited_ns, helpers_waiting_ns;
};

void turn_log_open(struct turn_log *log);
void turn_log_close(struct turn_log *log);
/* A turn or a wait lasts from turn_log_begin() to one of the other two. */
void turn_log_begin(struct turn_log *log);
void turn_log_end_turn(struct turn_log *log, const struct session *s);
void turn_log_end_wait(struct turn_log *log);
void turn_log_write(const struct turn_log *log, struct json *j);

#endif
