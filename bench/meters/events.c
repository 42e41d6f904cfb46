/*
 * The events named by --event "LABEL;CPU;PAPI
 * NAME;TYPE;CONFIG;CONFIG1;CONFIG2". PAPI is tried first, and then the perf
 * encoding; either may be left out. Events of this process and of a whole PMU
 * are two meters, because the second kind first measures what the machine does
 * while all ranks are silent.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "meters/event.h"
#include "meters/meter.h"

#define IDLE_BASELINE_NS (25 * NS_PER_MS)

struct events_state {
	struct papi papi;
	bool is_machine_wide, has_started;
	unsigned count;
	struct event events[TEXT_LIST_MAX];
};

static const char *take_field(const char *spec, char *field, size_t size)
{
	size_t length = strcspn(spec, ";");

	snprintf(field, size, "%.*s", (int)length, spec);
	return spec + length + (spec[length] == ';');
}

static void parse_spec(const char *spec, struct event *e)
{
	uint64_t *numbers[] = {&e->type, &e->config[0], &e->config[1],
			       &e->config[2]};
	char number[32];

	*e = (struct event){
		.fd = -1,
		.reason = "it has neither a PAPI name nor an encoding"};
	spec = take_field(spec, e->label, sizeof(e->label));
	spec = take_field(spec, number, sizeof(number));
	e->cpu = number[0] ? (int)strtol(number, NULL, 10) : -1;
	spec = take_field(spec, e->papi_name, sizeof(e->papi_name));
	e->has_encoding = *spec;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		spec = take_field(spec, number, sizeof(number));
		*numbers[i] = strtoull(number, NULL, 0);
	}
}

static bool has_events(const struct options *o, bool machine_wide)
{
	struct event e;

	for (unsigned i = 0; i < o->events.count; i++) {
		parse_spec(o->events.items[i], &e);
		if ((e.cpu >= 0) == machine_wide)
			return true;
	}
	return false;
}

/* Tries perf after PAPI. If both fail, the user gets both reasons. */
static void fall_back_on_perf(struct event *e)
{
	char papi_reason[sizeof(e->reason)];
	size_t used;

	memcpy(papi_reason, e->reason, sizeof(papi_reason));
	perf_event_try(e);
	used = strlen(e->reason);
	if (!e->method && e->papi_name[0])
		snprintf(e->reason + used, sizeof(e->reason) - used,
			 ". Through PAPI: %.240s", papi_reason);
}

static void open_events(struct events_state *s, const struct options *o,
			bool machine_wide)
{
	s->is_machine_wide = machine_wide;
	for (unsigned i = 0; i < o->events.count; i++) {
		parse_spec(o->events.items[i], &s->events[s->count]);
		s->count += (s->events[s->count].cpu >= 0) == machine_wide;
	}
	for (struct event *e = s->events; e < s->events + s->count; e++) {
		if (e->papi_name[0])
			papi_try(&s->papi, e, s->count);
		if (!e->method && e->has_encoding)
			fall_back_on_perf(e);
	}
}

/* Reads each event. What it counted since the last call may join its window. */
static void read_events(struct events_state *s, bool counts)
{
	for (struct event *e = s->events; e < s->events + s->count; e++) {
		struct event_count now = {0};

		if (!e->method)
			continue;
		if (!(e->fd >= 0 ? perf_event_read(e, &now)
				 : papi_read(&s->papi, e, &now))) {
			e->method = NULL;
			snprintf(e->reason, sizeof(e->reason),
				 "it opened but could not be started or read");
			continue;
		}
		if (counts) {
			/* A scaled estimate can step back. */
			e->window.count += excess(now.count, e->total.count);
			e->window.enabled_ns +=
				now.enabled_ns - e->total.enabled_ns;
			e->window.running_ns +=
				now.running_ns - e->total.running_ns;
		}
		e->total = now;
	}
}

static void set_enabled(struct events_state *s, bool is_enabled)
{
	papi_set_enabled(&s->papi, is_enabled);
	for (const struct event *e = s->events; e < s->events + s->count; e++)
		if (e->fd >= 0)
			perf_event_set_enabled(e, is_enabled);
}

/* Counters run only from here, so that a waiting rank does not hold a PMU. */
static void events_start(struct meter *m)
{
	struct events_state *s = m->state;

	set_enabled(s, true);
	if (s->has_started)
		read_events(s, false);
	s->has_started = true;
}

static void events_stop(struct meter *m)
{
	read_events(m->state, true);
	set_enabled(m->state, false);
}

static void measure_idle(struct meter *m)
{
	struct events_state *s = m->state;

	/* The first trial of a sweep measures it for all. */
	if (s->has_started)
		return;
	events_start(m);
	sleep_until_ns(now_ns() + IDLE_BASELINE_NS);
	events_stop(m);
	for (struct event *e = s->events; e < s->events + s->count; e++) {
		e->idle = e->window;
		e->window = (struct event_count){0};
	}
}

/* The events stay open, or they would miss a kept endpoint's threads. */
static void events_restart(struct meter *m)
{
	struct events_state *s = m->state;

	for (struct event *e = s->events; e < s->events + s->count; e++)
		e->window = (struct event_count){0};
}

static void write_count(struct json *j, const char *key,
			const struct event_count *count)
{
	json_open_array(j, key);
	json_u64(j, NULL, count->count);
	json_u64(j, NULL, count->enabled_ns);
	json_u64(j, NULL, count->running_ns);
	json_close_array(j);
}

static void events_write(const struct meter *m, struct json *j)
{
	const struct events_state *s = m->state;

	json_open_object(j, "events");
	for (const struct event *e = s->events; e < s->events + s->count; e++) {
		json_open_object(j, e->label);
		if (e->method) {
			json_string(j, "method", e->method);
			json_string(j, "domain", e->user_only ? "user" : "all");
			json_string(j, "threads",
				    e->one_thread ? "main" : "all");
			write_count(j, "window", &e->window);
			if (s->is_machine_wide)
				write_count(j, "idle", &e->idle);
		} else {
			json_null(j, "window");
			json_string(j, "reason", e->reason);
		}
		json_close_object(j);
	}
	json_close_object(j);
}

static void events_close(struct meter *m)
{
	struct events_state *s = m->state;

	for (const struct event *e = s->events; e < s->events + s->count; e++)
		if (e->fd >= 0)
			close(e->fd);
	papi_close(&s->papi);
}

static bool process_wanted(const struct options *o)
{
	return has_events(o, false);
}

static void process_open(struct meter *m, const struct options *o)
{
	open_events(m->state, o, false);
}

static bool machine_wanted(const struct options *o)
{
	return has_events(o, true);
}

static void machine_open(struct meter *m, const struct options *o)
{
	open_events(m->state, o, true);
}

const struct meter_ops meter_process_events = {
	.name = "process_events",
	.state_size = sizeof(struct events_state),
	.layer = METER_INNER,
	.wanted = process_wanted,
	.open = process_open,
	.adds_up = true,
	.start = events_start,
	.stop = events_stop,
	.write = events_write,
	.restart = events_restart,
	.close = events_close,
};

const struct meter_ops meter_machine_events = {
	.name = "machine_events",
	.state_size = sizeof(struct events_state),
	.layer = METER_OUTER,
	.wanted = machine_wanted,
	.open = machine_open,
	.prepare = measure_idle,
	.adds_up = true,
	.start = events_start,
	.stop = events_stop,
	.write = events_write,
	.restart = events_restart,
	.close = events_close,
};
