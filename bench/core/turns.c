#include <endian.h>

#include "core/phase.h"
#include "core/turn_order.h"
#include "core/turns.h"
#include "core/watchdog.h"

/* Shorter turns would cancel more noise, but a hand-over takes as long. */
#define SHORTEST_TURN_NS (250 * NS_PER_US)
#define FEWEST_MESSAGES 4
#define FEWEST_TURNS 5
/* This many will do if one turn, which cannot be cut, is half the duration. */
#define FEWEST_LONG_TURNS 3
/* An untimed lead-in of this share of a turn wakes the cores and caches. */
#define LEAD_IN_DIVISOR 16
#define LARGE_BYTES (256 << 10)
#define DEEP_ENTRIES 250
/* A rank polls for the other this long, so that its core does not go idle. */
#define SHORTEST_SPIN_NS (100 * NS_PER_US)
#define LONGEST_SPIN_NS (5 * NS_PER_MS)
#define TIMED_BARRIERS 3

/* The client tells the server each next step. */
enum step {
	STEP_WARM_UP,
	STEP_TIMED_TURN,
	STEP_END,
};

/* All of an order is little-endian on the wire. */
struct order {
	uint64_t step, duration_ns;
	uint64_t last_messages; /* the server of RMA cannot count them itself */
};

struct player {
	struct session *session;
	const struct workload_ops *workload;
	struct meters *meters;
	struct record *record;
	/* These describe the last turn or warm-up. */
	uint64_t last_ns, last_messages;
	uint64_t spent_ns; /* in timed turns, with their lead-ins */
};

static bool is_stream(const struct workload_ops *workload)
{
	return workload->uses & USES_IN_FLIGHT && !workload->messages_in_turn;
}

static bool has_long_rounds(const struct options *o)
{
	return o->size >= LARGE_BYTES || o->depth >= DEEP_ENTRIES;
}

/* A stream's full window is a whole turn already, and so is a long round. */
static int lead_in(const struct player *p, uint64_t turn_ns)
{
	if (is_stream(p->workload) || has_long_rounds(p->session->options))
		return 0;
	if (phase_run(p->session, p->workload, turn_ns / LEAD_IN_DIVISOR))
		return -1;
	return phase_settle(p->session);
}

/*
 * The ranks meet on the fabric before each layer of meters. After a message on
 * the control socket, one would measure while that was still on its way.
 */
static int run_timed(const struct player *p, uint64_t duration_ns)
{
	struct turn_log *log = &p->record->turns;
	struct session *s = p->session;

	meters_start(p->meters, METER_SLOW);
	if (lead_in(p, duration_ns) || session_meet(s))
		return -1;
	meters_start(p->meters, METER_OUTER);
	if (session_meet(s))
		return -1;
	s->is_timed = true;
	turn_log_begin(log);
	meters_start(p->meters, METER_INNER);
	if (phase_run(s, p->workload, duration_ns))
		return -1;
	meters_pause(p->meters, METER_INNER);
	turn_log_end_turn(log, s);
	meters_pause(p->meters, METER_OUTER);
	record_add_phase(p->record, s);
	return 0;
}

/* The other trials sleep during this turn, so the machine is at its idlest. */
static int warm_up(const struct player *p, uint64_t duration_ns)
{
	meters_prepare(p->meters);
	if (session_barrier(p->session))
		return -1;
	return phase_run(p->session, p->workload, duration_ns);
}

/* The watchdog runs only during a turn, so it blames the version that hung. */
static int take_turn(struct player *p, enum step step, uint64_t duration_ns)
{
	bool is_timed = step == STEP_TIMED_TURN;
	struct session *s = p->session;
	const struct options *o = s->options;
	uint64_t began_ns = now_ns();

	turn_log_end_wait(&p->record->turns);
	watchdog_enter(is_timed ? "in the timed window" : "warming up");
	watchdog_arm(duration_ns + (o->traffic_timeout_ns ?: o->timeout_ns));
	s->is_timed = false;
	if (is_timed ? run_timed(p, duration_ns) : warm_up(p, duration_ns))
		return -1;
	p->last_ns = s->window.end_ns - s->window.start_ns;
	p->last_messages = s->window.progress;
	if (phase_settle(s))
		return -1;
	watchdog_disarm();
	turn_log_begin(&p->record->turns);
	p->spent_ns += is_timed ? now_ns() - began_ns : 0;
	return 0;
}

static void log_last_messages(struct turn_log *log, uint64_t messages)
{
	if (log->count)
		log->turns[log->count - 1].messages = messages;
}

static int follow(struct player *p)
{
	struct turn_log *log = &p->record->turns;

	for (;;) {
		struct order order;

		if (control_recv(&p->session->control, FIRST_CLIENT_RANK,
				 CONTROL_TURN, &order, sizeof(order)))
			return -1;
		log_last_messages(log, le64toh(order.last_messages));
		if (le64toh(order.step) == STEP_END || log->count == MAX_TURNS)
			return 0;
		if (take_turn(p, (enum step)le64toh(order.step),
			      le64toh(order.duration_ns)))
			return -1;
	}
}

static int order_step(struct player *p, enum step step, uint64_t duration_ns)
{
	struct order order = {htole64(step), htole64(duration_ns),
			      htole64(p->last_messages)};

	log_last_messages(&p->record->turns, p->last_messages);
	if (control_send(&p->session->control, SERVER_RANK, CONTROL_TURN,
			 &order, sizeof(order)))
		return -1;
	return step == STEP_END ? 0 : take_turn(p, step, duration_ns);
}

/* A stream must refill what it keeps in flight, or it is only a burst. */
static uint64_t fewest_messages(const struct player *p)
{
	if (p->workload->messages_in_turn)
		return p->workload->messages_in_turn;
	if (is_stream(p->workload))
		return max_u64(FEWEST_MESSAGES, p->session->options->in_flight);
	return FEWEST_MESSAGES;
}

/* Gives the length of a turn that suits the messages of the last one. */
static uint64_t suitable_turn_ns(const struct player *p)
{
	uint64_t duration_ns = p->session->options->duration_ns;
	uint64_t message_ns = p->last_ns / max_u64(1, p->last_messages);
	/* On a slow control network, hand-overs would use up a trial's time. */
	uint64_t wanted_ns = max_u64(fewest_messages(p) * message_ns,
				     p->session->control.spin_ns);
	uint64_t turn_ns = min_u64(wanted_ns, duration_ns / FEWEST_TURNS);

	return max_u64(max_u64(turn_ns, SHORTEST_TURN_NS),
		       duration_ns / MAX_TURNS + 1);
}

/* Load may stretch a brief trial threefold. A long one has turns to spare. */
static uint64_t most_time_ns(uint64_t duration_ns)
{
	uint64_t if_long_ns = max_u64(duration_ns, NS_PER_S) / 4 * 5;

	return min_u64(3 * duration_ns, if_long_ns) + 200 * NS_PER_MS;
}

/*
 * A disturbed turn counts as the shortest one, so that load leaves as many good
 * turns. A start that has collapsed must still end, and leaves the others.
 */
static bool has_had_enough(const struct player *p, uint64_t duration_ns)
{
	const struct turn_log *log = &p->record->turns;
	uint64_t shortest_ns = UINT64_MAX;

	for (unsigned i = 0; i < log->count; i++)
		shortest_ns = min_u64(shortest_ns, log->turns[i].ns);
	if (log->count >= (shortest_ns > duration_ns / 2 ? FEWEST_LONG_TURNS
							 : FEWEST_TURNS) &&
	    log->count * shortest_ns >= duration_ns)
		return true;
	return log->count == MAX_TURNS ||
	       p->spent_ns > most_time_ns(duration_ns);
}

static int lead(struct player *p)
{
	const struct options *o = p->session->options;
	struct turn_order turns;

	if (turn_order_join(&turns) ||
	    order_step(p, STEP_WARM_UP, o->warmup_ns))
		return -1;
	while (!has_had_enough(p, o->duration_ns)) {
		/* The quickest turn sets the length, so a stall cannot. */
		turns.token.turn_ns =
			min_u64(turns.token.turn_ns, suitable_turn_ns(p));
		if (turn_order_pass(&turns) ||
		    order_step(p, STEP_TIMED_TURN, turns.token.turn_ns))
			return -1;
	}
	return turn_order_leave(&turns) ? -1 : order_step(p, STEP_END, 0);
}

/* The spin must outlast a round trip of the control socket. */
static int choose_spin(struct session *s)
{
	uint64_t trip_ns = UINT64_MAX;

	for (int i = 0; i < TIMED_BARRIERS; i++) {
		uint64_t began_ns = now_ns();

		if (session_barrier(s))
			return -1;
		trip_ns = min_u64(trip_ns, now_ns() - began_ns);
	}
	s->control.spin_ns = min_u64(max_u64(2 * trip_ns, SHORTEST_SPIN_NS),
				     LONGEST_SPIN_NS);
	return 0;
}

int turns_measure(struct session *s, const struct workload_ops *workload,
		  struct meters *meters, struct record *record)
{
	struct player p = {s, workload, meters, record, 0, 0, 0};
	int ret;

	if (session_barrier(s) || choose_spin(s))
		return -1;
	session_reset(s);
	watchdog_disarm();
	turn_log_open(&record->turns);
	turn_log_begin(&record->turns);
	ret = is_server(s->options) ? follow(&p) : lead(&p);
	turn_log_close(&record->turns);
	watchdog_arm(s->options->timeout_ns);
	meters_stop(meters);
	return ret;
}
