#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/handshake.h"
#include "core/lockstep.h"
#include "core/phase.h"
#include "core/protocol.h"
#include "core/record.h"
#include "core/reuse.h"
#include "core/trial.h"
#include "core/turns.h"
#include "core/verify.h"
#include "core/watchdog.h"
#include "fabric/address.h"
#include "ops/rotation.h"
#include "raw/raw.h"
#include "support/affinity.h"
#include "support/outcome.h"
#include "support/startup.h"
#include "wait/all.h"
#include "workloads/all.h"

/* Closing may join a provider's threads, and unmap hundreds of megabytes. */
#define EXTRA_TIME_TO_CLOSE_NS NS_PER_S
/* An rdm provider connects, and may fill its pools, for the first message. */
#define EXTRA_TIME_TO_CONNECT_NS (NS_PER_S / 2)
#define LEAD_IN_NS NS_PER_MS
/* The peer starts its outer meters within this time. */
#define AWAKE_FOR_PEER_NS (2 * NS_PER_MS)

struct trial {
	struct session session;
	const struct workload_ops *workload;
	struct record record;
	bool endpoint_stays; /* for the next trial of a sweep */
};

/* The trial is static, because its histograms are large. */
static struct trial the_trial;

/* These outlive a trial of a sweep. */
static struct meters meters;
static struct kept kept;
static unsigned trials_begun;
static uint64_t time_to_close_ns;

/* Each client gets receives of its own, so a completion says whose it is. */
static int open_peers(struct session *s)
{
	struct endpoint_plan plan = session_child_plan(s, s->plan.depth, false);
	unsigned clients = s->control.ranks - 1;
	struct endpoint *peers = calloc(clients, sizeof(*peers));

	if (!peers)
		return fail(-FI_ENOMEM, "the clients' endpoints");
	s->children = s->peers = peers;
	s->child_count = s->peer_count = clients;
	for (unsigned i = 0; i < clients; i++) {
		plan.tag = FIRST_CLIENT_RANK + i;
		if (endpoint_open_peer(&peers[i], &s->fabric,
				       s->fabric.addresses[plan.tag],
				       s->options, &plan))
			return -1;
	}
	return 0;
}

static int open_anew(struct session *s, const char *source)
{
	struct fabric_request request = plan_request(&s->plan, s->options);

	request.source = source;
	if (fabric_open(&s->fabric, s->options, &request))
		return -1;
	lockstep_part_ends();
	lockstep_part_begins();
	reuse_note_terms(&kept, s);
	watchdog_enter("connecting over the fabric");
	return connection_open(&s->connection, &s->fabric, &s->endpoint,
			       &s->control, s->options, &s->plan);
}

/* The ranks' plans differ, so one may have had to close what another kept. */
static int agree_on_reuse(struct control *control)
{
	uint8_t has_kept[MAX_RANKS];

	has_kept[control->rank] = kept.is_open;
	if (control_all_gather(control, CONTROL_BARRIER, has_kept, 1, NULL))
		return -1;
	if (memchr(has_kept, false, control->ranks))
		reuse_close(&kept);
	return 0;
}

static int open_provider(struct session *s, const char *source)
{
	if (kept.is_open ? reuse_take(&kept, s) : open_anew(s, source))
		return -1;
	return s->plan.clients ? open_peers(s) : 0;
}

static int find_source(struct session *s, char source[NI_MAXHOST])
{
	const char *address = s->options->address;

	return address ? address_resolve(address, source, NI_MAXHOST)
		       : control_local_host(&s->control, source, NI_MAXHOST);
}

static int connect_fabric(struct trial *t)
{
	struct session *s = &t->session;
	const struct options *o = s->options;
	const struct wait_ops *wait = wait_find(o->wait);
	char source[NI_MAXHOST];

	s->plan = workload_plan(t->workload, wait, o);
	watchdog_enter("opening the provider");
	if (o->sweeps && agree_on_reuse(&s->control))
		return -1;
	if (find_source(s, source))
		return -1;
	startup_resume();
	lockstep_part_begins();
	if (o->raw ? raw_connect(s, wait, source) : open_provider(s, source))
		return -1;
	lockstep_part_ends();
	startup_lap(STARTUP_CONNECT);
	if (o->buffers > 1)
		rotation_enable(&s->endpoint);
	return waiter_open(&s->waiter, &s->fabric, &s->endpoint, wait,
			   (enum eq_mode)o->eq);
}

static int open_workload(struct session *s, const struct workload_ops *workload)
{
	if (!workload->open)
		return 0;
	s->state = calloc(1, max_u64(1, workload->state_size));
	if (!s->state)
		return fail(-FI_ENOMEM, "the workload");
	/* open() may block, so the verified payload must have landed first. */
	return session_barrier(s) ? -1 : workload->open(s);
}

static int run_untimed(struct trial *t, uint64_t duration_ns)
{
	const struct workload_ops *workload =
		t->workload->warm_up ? t->workload->warm_up : t->workload;
	struct session *s = &t->session;

	session_reset(s);
	if (session_barrier(s) || phase_run(s, workload, duration_ns))
		return -1;
	return phase_reconcile(s);
}

/* A counting trial gives no speed, so its counters get the window alone. */
static int warm_up(struct trial *t)
{
	struct session *s = &t->session;
	bool needs_lead_in =
		meters_have(&meters, METER_SLOW) && !s->options->counting;

	watchdog_enter("warming up");
	meters_prepare(&meters);
	if (session_any(s, &needs_lead_in) ||
	    run_untimed(t, s->options->warmup_ns))
		return -1;
	meters_start(&meters, METER_SLOW);
	if (!needs_lead_in)
		return 0;
	s->control.spin_ns = s->control.ranks == 2 ? AWAKE_FOR_PEER_NS : 0;
	return run_untimed(t, min_u64(LEAD_IN_NS, s->options->warmup_ns));
}

static int measure_in_one_window(struct trial *t)
{
	struct session *s = &t->session;

	watchdog_enter("in the timed window");
	if (session_barrier(s))
		return -1;
	session_reset(s);
	s->is_timed = true;
	meters_start(&meters, METER_OUTER);
	/* The harness starts the user's own check on this message. */
	if (s->options->waits_for_start)
		protocol_say("measuring");
	/* This barrier reads no queue, since all reads count from here. */
	if (control_barrier(&s->control, NULL))
		return -1;
	s->control.spin_ns = 0;
	meters_start(&meters, METER_INNER);
	if (phase_run(s, t->workload, s->options->duration_ns))
		return -1;
	meters_stop(&meters);
	record_add_phase(&t->record, s);

	watchdog_enter("draining after the window");
	if (t->workload->drain && t->workload->drain(s))
		return -1;
	return phase_reconcile(s);
}

static int measure_alone(struct trial *t)
{
	struct session *s = &t->session;
	const struct options *o = s->options;

	/* The timeout for traffic runs once every rank is ready. */
	if (o->traffic_timeout_ns) {
		if (session_barrier(s))
			return -1;
		watchdog_arm(o->warmup_ns + o->duration_ns +
			     o->traffic_timeout_ns);
	}
	if (warm_up(t) || measure_in_one_window(t))
		return -1;
	if (o->traffic_timeout_ns)
		watchdog_arm(o->timeout_ns);
	return 0;
}

static int measure(struct trial *t)
{
	struct session *s = &t->session;
	int ret;

	if (s->options->exact)
		ret = lockstep_measure(s, t->workload, &t->record);
	else if (s->options->takes_turns)
		ret = turns_measure(s, t->workload, &meters, &t->record);
	else
		ret = measure_alone(t);
	return ret ? -1 : verify_last_payload(s);
}

static int verify(struct session *s, unsigned seed)
{
	watchdog_enter("verifying payloads");
	return verify_payload(s, seed);
}

/* Versions that cannot talk hang here, which should not cost the timeout. */
static int verify_first(struct session *s)
{
	const struct options *o = s->options;

	if (!o->traffic_timeout_ns)
		return verify(s, 1);
	if (session_barrier(s))
		return -1;
	/* So brief a wait does not show that the payload was lost. */
	s->window.progress_ns = now_ns();
	watchdog_arm(o->traffic_timeout_ns + EXTRA_TIME_TO_CONNECT_NS);
	if (verify(s, 1))
		return -1;
	watchdog_arm(o->timeout_ns);
	return 0;
}

static void conclude(struct trial *t)
{
	struct session *s = &t->session;

	if (s->options->sweeps) {
		watchdog_enter("using up the posted receives");
		watchdog_arm(time_to_close_ns);
		if (reuse_empty_endpoint(s, t->workload, &t->endpoint_stays))
			return;
	}
	/*
	 * The second barrier reads no queue. A rank that hears its end late
	 * would find that another has closed, and cancelled its receives.
	 */
	if ((t->endpoint_stays || !session_barrier(s)) &&
	    !control_barrier(&s->control, NULL))
		record_merge_latencies(&t->record, &s->control);
}

static void explain_hang(struct json *j)
{
	const struct trial *t = &the_trial;

	record_write_rank(t->session.options, j);
	phase_blame_lost_payloads(&t->session);
	session_write_stall(&t->session, j);
}

static void close_children(struct endpoint *children, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		endpoint_close(&children[i]);
	free(children);
}

static void close_trial(struct trial *t)
{
	struct session *s = &t->session;

	watchdog_enter("closing the fabric");
	watchdog_arm(time_to_close_ns);
	s->child_count = 0; /* the watchdog must not read freed children */
	control_close(&s->control);
	waiter_close(&s->waiter);
	if (s->state && t->workload->close)
		t->workload->close(s);
	if (t->endpoint_stays)
		reuse_keep(&kept, s);
	/* The provider may touch posted contexts until its endpoint closes. */
	endpoint_close(&s->endpoint);
	if (s->peers != &s->endpoint)
		close_children(s->peers, s->peer_count);
	close_children(s->lanes, s->lane_count);
	if (s->state && t->workload->release)
		t->workload->release(s);
	free(s->state);
	if (!t->endpoint_stays) {
		connection_close(&s->connection);
		fabric_close(&s->fabric);
	} else if (!s->options->takes_turns && !reuse_await_quiet()) {
		reuse_close(&kept);
	}
	if (!s->options->sweeps)
		meters_close(&meters);
}

/* A helper stands in for the server, whose socket it has as its stdin. */
static void run_helper(struct trial *t)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	t->session.control.fds[FIRST_CLIENT_RANK] = STDIN_FILENO;
	if (!t->workload->helper)
		outcome_set(OUTCOME_USAGE, FAILURE_ERROR, 0,
			    "%s has no --helper", t->workload->name);
	else if (!connect_fabric(t))
		t->workload->helper(&t->session);
}

static void run_alone(struct trial *t)
{
	struct session *s = &t->session;
	char source[NI_MAXHOST];

	if (!workload_check(t->workload, s->options) &&
	    !handshake_run(&s->control, s->options) && !find_source(s, source))
		t->workload->run_alone(s, source);
	record_print_outcome(&t->record, s->options);
	control_close(&s->control);
	watchdog_disarm();
}

void trial_run(const struct options *o)
{
	struct trial *t = &the_trial;
	struct session *s = &t->session;

	if (o->cpus && affinity_pin(o->cpus))
		return;
	if (trials_begun)
		memset(t, 0, sizeof(*t));
	t->record.earlier_trials = trials_begun++;
	time_to_close_ns =
		o->traffic_timeout_ns
			? o->traffic_timeout_ns + EXTRA_TIME_TO_CLOSE_NS
			: o->timeout_ns;
	s->options = o;
	s->peers = &s->endpoint;
	s->peer_count = 1;
	control_init(&s->control, (unsigned)o->rank, (unsigned)o->ranks);
	t->workload = workload_find(o->workload);
	if (o->is_helper) {
		run_helper(t);
		return;
	}
	watchdog_on_expiry(explain_hang);
	if (t->workload->run_alone) {
		run_alone(t);
		return;
	}
	/* Counters follow only the threads that start after they are opened. */
	if (t->record.earlier_trials)
		meters_restart(&meters, o);
	else
		meters_open(&meters, o);
	if (!workload_check(t->workload, o) && !handshake_run(&s->control, o) &&
	    !connect_fabric(t) && !verify_first(s) &&
	    !open_workload(s, t->workload) && !measure(t) && !verify(s, 2))
		conclude(t);
	record_print(&t->record, s, &meters);
	/* After a failure, a provider's objects may not survive closing. */
	lockstep_part_begins();
	if (outcome_get() != OUTCOME_FAILED)
		close_trial(t);
	lockstep_part_ends();
	watchdog_disarm();
}

static bool fits_kept_endpoint(const struct options *o)
{
	const struct endpoint_plan plan = workload_plan(
		workload_find(o->workload), wait_find(o->wait), o);

	return reuse_fits(&kept, o, &plan);
}

void trial_make_way_for(const struct options *next)
{
	if (next && !next->needs_new_endpoint && fits_kept_endpoint(next))
		return;
	watchdog_on_expiry(NULL);
	watchdog_arm(time_to_close_ns);
	reuse_close(&kept);
	if (!next)
		meters_close(&meters);
	watchdog_disarm();
}
