#include <inttypes.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/handshake.h"
#include "core/library.h"
#include "core/outcome.h"
#include "core/trial.h"
#include "core/verify.h"
#include "core/watchdog.h"
#include "fabric/address.h"
#include "meters/meter.h"
#include "raw/raw.h"
#include "workloads/failover/victim.h"
#include "workloads/workload.h"

/* The window's figures, set aside before later phases overwrite them. */
struct result {
	uint64_t delivered, sent;
	struct figures figures;
	struct wait_counts queues;
	struct window window;
	struct histogram latency;
};

struct trial {
	struct session session;
	const struct workload_ops *workload;
	struct meters meters;
	struct result result;
	/* While the server waits for the last payloads: how many were sent. */
	uint64_t expected;
};

/* Static, because the histograms are large and a process has one trial. */
static struct trial the_trial;

static int connect_fabric(struct session *s,
			  const struct workload_ops *workload)
{
	const struct options *o = s->options;
	struct link_plan plan = workload_plan(workload, o);
	char source[NI_MAXHOST];
	struct fabric_request request = {link_caps(plan.transfer), plan.depth,
					 source, plan.thread_safe};

	s->plan = plan;
	watchdog_enter("opening the provider");
	if (o->address
		    ? address_resolve(o->address, source, sizeof(source))
		    : control_local_host(&s->control, source, sizeof(source)))
		return -1;
	if (o->raw)
		return raw_connect(s, source);
	if (fabric_open(&s->fabric, o, &request))
		return -1;
	watchdog_enter("connecting over the fabric");
	if (connection_open(&s->connection, &s->fabric, &s->link, &s->control,
			    o, &plan))
		return -1;
	return waiter_open(&s->waiter, &s->fabric, &s->link, o);
}

static int open_workload(struct session *s, const struct workload_ops *workload)
{
	if (!workload->open)
		return 0;
	s->state = calloc(1, workload->state_size);
	return s->state ? workload->open(s) : fail(-FI_ENOMEM, "the workload");
}

static int run_workload(struct session *s, const struct workload_ops *workload,
			uint64_t duration_ns)
{
	int ret;

	window_open(&s->window, now_ns(), duration_ns);
	ret = is_server(s->options) ? workload->server(s) : workload->client(s);
	window_close(&s->window, now_ns(), session_progress(s));
	return ret;
}

/* Every payload that the client sent must have arrived, and only once. */
static int reconcile(struct trial *t)
{
	struct session *s = &t->session;
	struct link *l = &s->link;
	uint64_t sent;

	if (session_swap(s, l->counts.sent, &sent))
		return -1;
	if (!is_server(s->options) || link_is_one_sided(l))
		return 0;
	t->expected = sent;
	while (l->counts.received < sent)
		if (session_turn(s) || link_refill(l))
			return -1;
	t->expected = 0;
	if (l->counts.received > sent)
		return fail_as(FAILURE_DUPLICATE_PAYLOAD, 0,
			       "%" PRIu64 " payloads were sent, but %" PRIu64
			       " arrived",
			       sent, l->counts.received);
	return 0;
}

static int warm_up(struct trial *t)
{
	const struct workload_ops *workload =
		t->workload->warm_up ? t->workload->warm_up : t->workload;
	struct session *s = &t->session;

	watchdog_enter("warming up");
	session_reset(s);
	if (session_barrier(s) ||
	    run_workload(s, workload, s->options->warmup_ns))
		return -1;
	return reconcile(t);
}

static int measure(struct trial *t)
{
	struct session *s = &t->session;
	char mine = 0, theirs;

	watchdog_enter("in the timed window");
	if (session_barrier(s))
		return -1;
	session_reset(s);
	s->is_timed = true;
	meters_start(&t->meters, METER_OUTER);
	/* The harness starts the user's own check on this word. */
	if (s->options->held)
		fputs("measuring\n", stderr);
	/* Not session_barrier(): from here on, every queue read is counted. */
	if (control_swap(&s->control, &mine, &theirs, 1))
		return -1;
	meters_start(&t->meters, METER_INNER);
	if (run_workload(s, t->workload, s->options->duration_ns))
		return -1;
	meters_stop(&t->meters);

	t->result.delivered = s->delivered;
	t->result.sent = s->link.counts.sent;
	t->result.figures = s->figures;
	t->result.queues = s->waiter.counts;
	t->result.window = s->window;
	t->result.latency = s->latency;

	watchdog_enter("draining after the window");
	if (t->workload->drain && t->workload->drain(s))
		return -1;
	return reconcile(t) ? -1 : verify_last_payload(s);
}

static int verify(struct session *s, unsigned seed)
{
	watchdog_enter("verifying payloads");
	return verify_payload(s, seed);
}

static void write_result(const struct trial *t, struct json *j)
{
	const struct result *r = &t->result;
	uint64_t connect_ns = t->session.connection.connect_ns;

	json_u64(j, "messages", r->delivered);
	json_u64(j, "bytes", r->delivered * t->session.options->size);
	json_u64(j, "sent", r->sent);
	if (connect_ns)
		json_u64(j, "connect_ns", connect_ns);
	else
		json_null(j, "connect_ns");
	window_write(&r->window, j);
	histogram_write(&r->latency, j, "latency");
	json_open_object(j, "figures");
	for (unsigned i = 0; i < r->figures.count; i++)
		json_u64(j, r->figures.list[i].name, r->figures.list[i].value);
	json_close_object(j);
	wait_counts_write(&r->queues, j);
	meters_write(&t->meters, j);
}

static const char *role_name(const struct trial *t)
{
	return is_server(t->session.options) ? "server" : "client";
}

static void print_record(const struct trial *t)
{
	struct json j = {.out = stdout};

	json_open_object(&j, NULL);
	json_string(&j, "role", role_name(t));
	outcome_write(&j);
	library_write(&j);
	library_write_environment(&j);
	fabric_write_info(&t->session.fabric, &j);
	raw_write_info(&j);
	if (outcome_get() == OUTCOME_OK)
		write_result(t, &j);
	else
		session_write_stall(&t->session, &j);
	json_close_object(&j);
	putchar('\n');
	fflush(stdout);
}

static void explain_hang(struct json *j)
{
	const struct trial *t = &the_trial;
	uint64_t received = t->session.link.counts.received;

	json_string(j, "role", role_name(t));
	if (t->expected > received)
		outcome_set(OUTCOME_FAILED, FAILURE_LOST_PAYLOAD, 0,
			    "payloads were lost: %" PRIu64
			    " were sent, and only %" PRIu64 " arrived",
			    t->expected, received);
	session_write_stall(&t->session, j);
}

static void close_trial(struct trial *t)
{
	struct session *s = &t->session;

	watchdog_enter("closing the fabric");
	s->child_count = 0; /* the watchdog must not read them once freed */
	control_close(&s->control);
	waiter_close(&s->waiter);
	if (s->state && t->workload->close)
		t->workload->close(s);
	free(s->state);
	link_close(&s->link);
	connection_close(&s->connection);
	fabric_close(&s->fabric);
	meters_close(&t->meters);
}

void trial_run(const struct options *o)
{
	struct trial *t = &the_trial;
	struct session *s = &t->session;

	s->options = o;
	s->control.fd = -1;
	t->workload = workload_find(o->workload);
	if (o->victim) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		s->control.fd = STDIN_FILENO;
		if (!connect_fabric(s, t->workload))
			victim_await_fate(s);
		return;
	}
	watchdog_on_expiry(explain_hang);
	/* Counters follow only the threads that start after they are opened. */
	meters_open(&t->meters, o);
	if (!workload_check(t->workload, o) && !meet_peer(&s->control, o) &&
	    !connect_fabric(s, t->workload) && !verify(s, 1) &&
	    !open_workload(s, t->workload) && !warm_up(t) && !measure(t) &&
	    !verify(s, 2)) {
		/* The first to close would otherwise raise FI_SHUTDOWN here. */
		s->waiter.eq_mode = EQ_OFF;
		session_barrier(s);
	}
	print_record(t);
	/* After a failure, a provider's objects may not survive closing. */
	if (outcome_get() != OUTCOME_FAILED)
		close_trial(t);
	watchdog_disarm();
}
