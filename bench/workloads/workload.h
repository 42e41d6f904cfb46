/*
 * Traffic patterns. A new one is a file here and a line in all.c. Its struct is
 * all that the harness knows of it. See docs/internals/extending.md.
 */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "core/session.h"
#include "ops/ops.h"

/* A table of a workload's own metrics ends with an entry that has no name. */
struct metric_spec {
	const char *name;
	const char *unit;
	const char *help;
	/* The harness evaluates this; see docs/internals/extending.md. */
	const char *formula;
	/* Optional: the reason to give where a trial lacks one of its terms. */
	const char *if_missing;
	bool more_is_better;
	bool is_count;	     /* not a time, so it holds under emulation */
	bool needs_counting; /* it comes from counting trials */
	double resolution;   /* optional: smaller values are all alike */
};

enum endpoint_need {
	ANY_ENDPOINT,
	PREFERS_RDM,
	NEEDS_RDM,
	NEEDS_MSG,
	NEEDS_SEVERAL, /* of either type */
};

struct workload_ops {
	/* Required. */
	const char *name;
	const char *summary;
	const struct transfer_ops *transfer;
	/*
	 * Required: each runs one phase, until the window is over. It sets
	 * s->delivered and, unless there is a drain(), ends in
	 * session_finish().
	 */
	int (*client)(struct session *s);
	int (*server)(struct session *s);

	/* All that follows is optional. */
	unsigned uses; /* bits of enum shared_options */
	const struct option_spec *options;
	const struct metric_spec *metrics;
	enum endpoint_need endpoints;
	bool gives_credits; /* the server sends credits, never payloads */
	/*
	 * Many phases of a millisecond are as good as one long one. Such a
	 * workload has two ranks, no drain(), and only counters that add up.
	 */
	bool takes_turns;
	unsigned messages_in_turn; /* the fewest, if it needs more than usual */
	/* One that takes turns can run in lockstep, unless it reads the time.
	 */
	bool goes_by_the_clock;
	/*
	 * It leaves no address, message or receive behind, but for the receives
	 * of s->peers. A sweep then keeps its endpoint for the next trial.
	 */
	bool leaves_endpoint_clean;

	/* The harness plans and judges by these. */
	const char *speed;	  /* the speed metric, if not msgs_per_s */
	bool has_no_load;	  /* no speed, and no figures per message */
	const char *const *gates; /* in place of the usual ones */
	unsigned window_ms;	  /* the default window, if not 100 ms */
	unsigned max_in_flight;	  /* a larger --window changes nothing */
	bool has_threads;	  /* a rank then gets a second core */
	bool has_own_cqs;	  /* --cq own applies */
	bool sleeps_briefly;	  /* a lost wake-up costs it next to nothing */

	/* open() runs once connected, with s->state zeroed. */
	size_t state_size;
	int (*open)(struct session *s);
	void (*close)(struct session *s);
	/* release() follows the closing of the session's own endpoint. */
	void (*release)(struct session *s);
	/* drain() ends the phase after the meters have stopped. */
	int (*drain)(struct session *s);
	/* adjust() changes what the endpoint is opened with. */
	void (*adjust)(struct endpoint_plan *plan, const struct options *o);
	/* helper() is the life of a second server, started with --helper. */
	int (*helper)(struct session *s);
	/*
	 * run_alone() takes the place of client() and server(). It opens its
	 * own objects once the ranks have met, and nothing in it is measured.
	 */
	int (*run_alone)(struct session *s, const char *source);
	/* This other workload runs during the warm-up. */
	const struct workload_ops *warm_up;
};

int workload_check(const struct workload_ops *workload,
		   const struct options *o);
struct endpoint_plan workload_plan(const struct workload_ops *workload,
				   const struct wait_ops *wait,
				   const struct options *o);

#endif
