/* Reading a scenario's CQs, on the main thread or on one that sleeps. */
#ifndef BENCH_SCENARIO_READER_H
#define BENCH_SCENARIO_READER_H

#include <pthread.h>

#include "workloads/scenario/model.h"

struct reader {
	struct model *model;
	bool has_sleeper;
	pthread_t sleeper;
	int stop_fd;
};

/* Starts the sleeper, if there is one. No other thread then reads a CQ. */
int reader_start(struct reader *r);
void reader_stop(struct reader *r);
/* Takes what has completed, and lets other threads and ranks run. */
int reader_poll(struct reader *r);

#endif
