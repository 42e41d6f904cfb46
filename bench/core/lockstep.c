#include <dlfcn.h>

#include "clock/clock.h"
#include "core/lockstep.h"
#include "core/phase.h"
#include "core/socket_pace.h"
#include "core/watchdog.h"
#include "meters/meter.h"
#include "support/heap.h"
#include "support/outcome.h"
#include "support/reach.h"

#define EMPTY_POLLS 100
/* Acknowledgements that follow a phase's last message take a few steps. */
#define STEPS_TO_SETTLE 4

/* Each marker has a body of its own, or the compiler would merge the two. */
static volatile unsigned open_parts;

NOINLINE void lockstep_part_begins(void)
{
	open_parts++;
}

NOINLINE void lockstep_part_ends(void)
{
	open_parts--;
}

/* The message says whether the rank that sends it has ended its phase. */
static bool peer_is_done;

static int give(struct control *c, uint8_t is_done)
{
	return control_send(c, control_peer(c), CONTROL_STEP, &is_done, 1);
}

static int take(struct control *c)
{
	uint8_t is_done = 0;
	int ret = control_recv(c, control_peer(c), CONTROL_STEP, &is_done, 1);

	peer_is_done = is_done;
	socket_pace_acknowledge();
	return ret;
}

static int hand_over(struct session *s)
{
	return give(&s->control, false) ? -1 : take(&s->control);
}

/* The rank that ends first keeps its provider moving for the other. */
static int end_together(struct session *s)
{
	if (peer_is_done)
		return give(&s->control, true);
	for (;;) {
		if (give(&s->control, true) || take(&s->control))
			return -1;
		if (peer_is_done)
			return 0;
		if (waiter_read(&s->waiter) < 0 ||
		    endpoint_refill(&s->endpoint))
			return -1;
	}
}

static int run_phase(struct session *s, const struct workload_ops *workload)
{
	bool serves = is_server(s->options);

	session_reset(s);
	window_open(&s->window, now_ns(), NS_PER_S);
	s->window.goal = session_lane_sends(s) + s->options->exact;
	s->hand_over = hand_over;
	peer_is_done = false;
	if ((serves && take(&s->control)) ||
	    (serves ? workload->server(s) : workload->client(s)) ||
	    end_together(s))
		return -1;
	s->hand_over = NULL;
	return 0;
}

static int run_window(struct session *s, const struct workload_ops *workload,
		      struct record *record)
{
	const int64_t held = meter_mapped_bytes() - heap_free_bytes();

	lockstep_part_begins();
	if (run_phase(s, workload))
		return -1;
	lockstep_part_ends();
	record->lockstep.grown_bytes[record->lockstep.windows] =
		growth(held, meter_mapped_bytes() - heap_free_bytes());
	record->lockstep.messages[record->lockstep.windows++] = s->delivered;
	/* The clock stands almost still, so the workload's times are void. */
	histogram_clear(&s->latency);
	s->counters.count = 0;
	record_add_phase(record, s);
	return phase_reconcile(s);
}

static int settle(struct session *s)
{
	for (int i = 0; i < STEPS_TO_SETTLE; i++)
		if (session_step(s))
			return -1;
	return 0;
}

static int poll_in_vain(struct session *s, struct record *record)
{
	static const struct workload_ops settling = {
		.client = settle,
		.server = settle,
	};

	if (run_phase(s, &settling))
		return -1;
	session_reset(s);
	lockstep_part_begins();
	for (int i = 0; i < EMPTY_POLLS; i++)
		if (waiter_read(&s->waiter) < 0)
			return -1;
	lockstep_part_ends();
	record->lockstep.empty_polls = s->waiter.counts.cq_reads;
	return 0;
}

static int run_parts(struct session *s, const struct workload_ops *workload,
		     struct record *record)
{
	watchdog_enter("warming up");
	lockstep_part_begins();
	if (run_phase(s, workload) || phase_reconcile(s))
		return -1;
	/* callgrind drops its counts of syscalls only at the end of a part. */
	lockstep_part_ends();
	watchdog_enter("counting in lockstep");
	reach_begin_part(true);
	for (int i = 0; i < LOCKSTEP_WINDOWS; i++)
		if (run_window(s, workload, record))
			return -1;
	reach_begin_part(false);
	return poll_in_vain(s, record);
}

int lockstep_measure(struct session *s, const struct workload_ops *workload,
		     struct record *record)
{
	__typeof__(fabdiff_clock_switch) *switch_clock =
		dlsym(RTLD_DEFAULT, CLOCK_SWITCH_NAME);
	const uint64_t began_ns = clock_ns(CLOCK_BOOTTIME);

	if (!switch_clock)
		return bad_usage("--exact needs libfabdiff-clock.so preloaded");
	if (session_barrier(s))
		return -1;
	if (s->options->traffic_timeout_ns)
		watchdog_arm(s->options->traffic_timeout_ns);
	socket_pace_fix();
	switch_clock(true);
	if (run_parts(s, workload, record))
		return -1;
	switch_clock(false);
	watchdog_arm(s->options->timeout_ns);
	/* The preloaded clock leaves this one true. */
	record->window =
		(struct window){.end_ns = clock_ns(CLOCK_BOOTTIME) - began_ns};
	return 0;
}
