/* The command line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum endpoint_kind {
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

enum policy {
	POLICY_ALL,
	POLICY_TRYLOCK,
	POLICY_ONE,
	POLICY_OWN,
};

enum fault {
	FAULT_KILL,
	FAULT_CLOSE,
	FAULT_FREEZE,
};

#define TEXT_LIST_MAX 128

/* The values of an option that may be repeated. */
struct text_list {
	const char *items[TEXT_LIST_MAX];
	unsigned count;
};

/* Every number is a uint64_t, so that one table can fill them all. */
struct options {
	/* What to measure; both peers must agree. */
	const char *workload;
	const char *provider;
	const char *wait;
	uint64_t endpoint;
	uint64_t eq;
	uint64_t size;
	uint64_t window;
	uint64_t rate;
	uint64_t spin_ns;
	uint64_t inject;
	uint64_t selective;
	uint64_t batch;
	uint64_t cq;
	uint64_t cq_data;
	uint64_t receives;
	uint64_t pause_ns;
	uint64_t pause_every;
	uint64_t threads;
	uint64_t domain_lock;
	uint64_t policy;
	uint64_t suspend_ns;
	uint64_t compute_ns;
	uint64_t connections;
	uint64_t active;
	uint64_t idle_fds;
	uint64_t traffic;
	uint64_t fault;
	uint64_t raw;
	uint64_t duration_ns;
	uint64_t warmup_ns;

	/* How this peer runs. */
	const char *listen;
	const char *connect;
	const char *address;
	const char *api;
	const char *cpus;
	const char *syscalls;
	const char *perf_control;
	struct text_list events;
	struct text_list counters;
	struct text_list hints;
	uint64_t timeout_ns;
	uint64_t counting;
	uint64_t no_meters;
	uint64_t mixed;
	uint64_t held;
	uint64_t describe;
	uint64_t getinfo;
	uint64_t check_papi;
	uint64_t victim;
	uint64_t help;
	char **argv;
};

int options_parse(struct options *o, int argc, char **argv);
void options_print_help(FILE *out);
/* The options that both peers must share, as "name=value" words. */
void options_format_shared(const struct options *o, char *text, size_t size);

static inline bool is_server(const struct options *o)
{
	return o->listen != NULL;
}

#endif
