/* Traffic patterns. A new one is a file here and a line in workloads[]. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "core/session.h"

struct workload_ops {
	const char *name;
	const char *summary;
	enum transfer transfer;
	/* Whether --inject and --completion apply. */
	bool has_send_modes;
	bool needs_connections;
	/* Optional: s->state, zeroed; what to do once connected; and undoing
	 * that. */
	size_t state_size;
	int (*open)(struct session *s);
	void (*close)(struct session *s);
	/*
	 * Required: one phase, until the window is over. Each sets
	 * s->delivered and, unless there is a drain(), ends in
	 * session_finish().
	 */
	int (*client)(struct session *s);
	int (*server)(struct session *s);
	/* Optional: ends the phase after the meters have stopped. */
	int (*drain)(struct session *s);
	/* Optional: changes what the link is opened with. */
	void (*adjust)(struct link_plan *plan, const struct options *o);
	/* Optional: another workload to warm up with. */
	const struct workload_ops *warm_up;
};

extern const struct workload_ops *const workloads[];
const struct workload_ops *workload_find(const char *name);
int workload_check(const struct workload_ops *workload,
		   const struct options *o);
struct link_plan workload_plan(const struct workload_ops *workload,
			       const struct options *o);

/* Halves that several workloads share. */
int stream_client(struct session *s);
int stream_server(struct session *s);
int credit_server(struct session *s, uint64_t credit_every);
int echo_server(struct session *s);
int round_trip(struct session *s);

extern const struct workload_ops workload_stream, workload_pingpong,
	workload_paced, workload_idle, workload_tagged, workload_read,
	workload_write, workload_regmr, workload_overrun, workload_contend,
	workload_overlap, workload_fanin, workload_connect, workload_failover;

#endif
