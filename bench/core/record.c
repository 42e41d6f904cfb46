#include "core/record.h"
#include "core/library.h"
#include "core/protocol.h"
#include "raw/raw.h"
#include "support/outcome.h"
#include "support/startup.h"

static void add_counters(struct counters *sum, const struct counters *phase)
{
	sum->count = phase->count;
	for (unsigned i = 0; i < phase->count; i++) {
		sum->list[i].name = phase->list[i].name;
		sum->list[i].value += phase->list[i].value;
	}
}

void record_add_phase(struct record *r, struct session *s)
{
	r->delivered += s->delivered;
	r->sent += s->endpoint.counts.sent;
	add_counters(&r->counters, &s->counters);
	wait_counts_add(&r->queues, &s->waiter.counts);
	histogram_move(&r->latency, &s->latency);
	if (s->options->takes_turns)
		window_append(&r->window, &s->window, s->options->duration_ns);
	else
		r->window = s->window;
}

/* Clients send whole histograms, since a record's are too coarse to merge. */
int record_merge_latencies(struct record *r, struct control *control)
{
	static struct histogram wire;

	if (control->ranks == 2)
		return 0;
	if (control->rank != SERVER_RANK) {
		wire = r->latency;
		histogram_swap_bytes(&wire);
		return control_send(control, SERVER_RANK, CONTROL_LATENCY,
				    &wire, sizeof(wire));
	}
	for (unsigned rank = FIRST_CLIENT_RANK; rank < control->ranks; rank++) {
		if (control_recv(control, rank, CONTROL_LATENCY, &wire,
				 sizeof(wire)))
			return -1;
		histogram_swap_bytes(&wire);
		histogram_move(&r->clients_latency, &wire);
	}
	return 0;
}

void record_write_rank(const struct options *o, struct json *j)
{
	json_string(j, "role", is_server(o) ? "server" : "client");
	json_u64(j, "rank", o->rank);
}

static void write_lockstep(const struct record *r, struct json *j)
{
	if (!r->lockstep.windows)
		return;
	json_open_object(j, "lockstep");
	json_open_array(j, "messages");
	for (unsigned i = 0; i < r->lockstep.windows; i++)
		json_u64(j, NULL, r->lockstep.messages[i]);
	json_close_array(j);
	json_open_array(j, "grown_bytes");
	for (unsigned i = 0; i < r->lockstep.windows; i++)
		json_u64(j, NULL, r->lockstep.grown_bytes[i]);
	json_close_array(j);
	json_u64(j, "empty_polls", r->lockstep.empty_polls);
	json_close_object(j);
}

static void write_counts(const struct record *r, const struct session *s,
			 struct json *j)
{
	json_u64(j, "messages", r->delivered);
	json_u64(j, "bytes", r->delivered * s->options->size);
	json_u64(j, "sent", r->sent);
	json_u64(j, "ctrl_length", s->endpoint.ctrl_length);
	if (s->connection.connect_ns)
		json_u64(j, "connect_ns", s->connection.connect_ns);
	else
		json_null(j, "connect_ns");
	if (!r->earlier_trials)
		startup_write(j);
	window_write(&r->window, j);
	histogram_write(&r->latency, j, "latency");
	histogram_write(&r->clients_latency, j, "clients_latency");
	json_open_object(j, "figures");
	for (unsigned i = 0; i < r->counters.count; i++)
		json_u64(j, r->counters.list[i].name,
			 r->counters.list[i].value);
	json_close_object(j);
	wait_counts_write(&r->queues, j);
	turn_log_write(&r->turns, j);
	write_lockstep(r, j);
}

static struct json begin_record(const struct record *r, const struct options *o)
{
	struct json j = protocol_begin(stdout, "record");

	record_write_rank(o, &j);
	outcome_write(&j);
	json_u64(&j, "earlier_trials", r->earlier_trials);
	library_write(&j);
	return j;
}

void record_print_outcome(const struct record *r, const struct options *o)
{
	struct json j = begin_record(r, o);

	protocol_end(&j);
}

void record_print(const struct record *r, const struct session *s,
		  const struct meters *meters)
{
	struct json j = begin_record(r, s->options);

	library_write_environment(&j);
	fabric_write_info(&s->fabric, &j);
	raw_write_info(&j);
	if (outcome_get() == OUTCOME_OK) {
		write_counts(r, s, &j);
		meters_write(meters, &j);
	} else {
		session_write_stall(s, &j);
	}
	protocol_end(&j);
}
