/* The options that belong to no one workload or wait. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "support/option.h"

#define MAX_BYTES (UINT64_C(1) << 30)
#define MAX_RANKS 128
/* The server is rank 0, and every other rank is a client. */
#define SERVER_RANK 0
#define FIRST_CLIENT_RANK 1

enum endpoint_type {
	ENDPOINT_MSG,
	ENDPOINT_RDM,
};

enum eq_mode {
	EQ_OFF,
	EQ_EPOLL,
	EQ_SPIN,
};

enum cq_layout {
	CQ_SHARED,
	CQ_SPLIT,
	CQ_PER_CONNECTION,
};

/* A workload names with these the options that it shares with others. */
enum shared_options {
	USES_IN_FLIGHT = 1 << 0,  /* --window */
	USES_SEND_MODES = 1 << 1, /* --inject and --completion */
	USES_RANKS = 1 << 2,
	USES_DEPTH = 1 << 3,
	USES_DIRECTED = 1 << 4,
	USES_BUFFERS = 1 << 5,
	USES_CQ_SIZE = 1 << 6,
	USES_NO_WORKLOAD = 1 << 15, /* only the harness acts on such an axis */
};

struct options {
	/* axis_options set these. */
	const char *workload;
	const char *provider;
	const char *wait;
	uint64_t endpoint_type;
	uint64_t eq;
	uint64_t size;
	uint64_t in_flight;
	uint64_t inject;
	uint64_t selective;
	uint64_t batch;
	uint64_t cq;
	uint64_t is_manual;
	uint64_t ranks;
	uint64_t depth;
	uint64_t directed;
	uint64_t buffers;
	uint64_t cq_size;
	uint64_t on_base;

	/* trial_options set these. */
	uint64_t raw;
	uint64_t duration_ns;
	uint64_t warmup_ns;
	uint64_t takes_turns;
	uint64_t exact; /* the messages in each window, in lockstep */

	/* rank_options set these. */
	const char *listen;
	const char *connect;
	uint64_t rank;
	const char *address;
	const char *device;
	const char *api;
	const char *cpus;
	const char *syscalls;
	const char *perf_control;
	struct text_list events;
	struct text_list counters;
	struct text_list hints;
	struct text_list offers;
	struct text_list questions;
	struct text_list reach;
	uint64_t timeout_ns;
	uint64_t traffic_timeout_ns;
	uint64_t counting;
	uint64_t no_meters;
	uint64_t mixed;
	uint64_t waits_for_start;
	uint64_t sweeps;
	uint64_t needs_new_endpoint;
	uint64_t protocol;
	uint64_t describe;
	uint64_t watch;
	uint64_t getinfo;
	uint64_t check_papi;
	uint64_t is_helper;
	uint64_t help;

	char **argv;
};

/* All ranks must agree on the first two tables. The first makes a cell. */
extern const struct option_spec axis_options[], trial_options[], rank_options[];

/* Zeroes the struct that those tables fill, and returns it. */
struct options *options_reset(void);

static inline bool is_server(const struct options *o)
{
	return o->rank == SERVER_RANK;
}

#endif
