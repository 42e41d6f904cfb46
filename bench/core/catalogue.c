#include "core/catalogue.h"
#include "support/quantity.h"
#include "wait/all.h"
#include "workloads/all.h"

#define DEFAULT_WINDOW_MS 100

/* The harness spells an axis with underscores, and an option has hyphens. */
static void write_axis_name(struct json *j, const char *key, const char *option)
{
	char name[64];

	snprintf(name, sizeof(name), "%s", option);
	for (char *hyphen; (hyphen = strchr(name, '-'));)
		*hyphen = '_';
	json_string(j, key, name);
}

static void write_axis(const struct option_spec *spec, struct json *j)
{
	static const char *const kinds[] = {
		[OPTION_COUNT] = "count", [OPTION_BYTES] = "bytes",
		[OPTION_TIME] = "time",	  [OPTION_CHOICE] = "choice",
		[OPTION_FLAG] = "flag",	  [OPTION_TEXT] = "text",
		[OPTION_LIST] = "list",
	};
	bool is_whole = spec->kind <= OPTION_BYTES;
	enum quantity quantity =
		spec->kind == OPTION_BYTES ? QUANTITY_BYTES : QUANTITY_COUNT;
	uint64_t number;

	json_open_object(j, NULL);
	write_axis_name(j, "name", spec->name);
	json_string(j, "kind", kinds[spec->kind]);
	if (is_whole && spec->fallback &&
	    quantity_parse(quantity, spec->fallback, &number))
		json_u64(j, "default", number);
	else
		json_string(j, "default", spec->fallback);
	json_string(j, "help", spec->help);
	if (is_whole) {
		json_u64(j, "min", spec->min);
		json_u64(j, "max", spec->max);
	}
	json_words(j, "choices", spec->choices);
	json_bool(j, "has_flag", spec->has_flag);
	json_bool(j, "is_for_all", !spec->used_by);
	json_close_object(j);
}

static void write_axes(const struct option_spec *table, struct json *j)
{
	json_open_array(j, "axes");
	for (const struct option_spec *s = table; s && s->name; s++)
		write_axis(s, j);
	json_close_array(j);
}

static void write_metrics(const struct metric_spec *table, struct json *j)
{
	json_open_array(j, "metrics");
	for (const struct metric_spec *m = table; m && m->name; m++) {
		json_open_object(j, NULL);
		json_string(j, "name", m->name);
		json_string(j, "unit", m->unit);
		json_string(j, "help", m->help);
		json_string(j, "formula", m->formula);
		json_string(j, "if_missing", m->if_missing);
		json_bool(j, "more_is_better", m->more_is_better);
		json_bool(j, "counting", m->needs_counting);
		json_bool(j, "is_count", m->is_count);
		if (m->resolution > 0)
			json_double(j, "resolution", m->resolution);
		json_close_object(j);
	}
	json_close_array(j);
}

static void write_workload(const struct workload_ops *w, struct json *j)
{
	const char *speed = w->speed ? w->speed : "msgs_per_s";

	json_open_object(j, NULL);
	json_string(j, "name", w->name);
	json_string(j, "summary", w->summary);
	json_string(j, "speed", w->has_no_load ? NULL : speed);
	json_double(j, "seconds",
		    (w->window_ms ? w->window_ms : DEFAULT_WINDOW_MS) / 1e3);
	json_words(j, "gates", w->gates);
	json_bool(j, "prefers_rdm",
		  w->endpoints == PREFERS_RDM || w->endpoints == NEEDS_RDM);
	json_string(j, "only_endpoint",
		    w->endpoints == NEEDS_RDM	? "rdm"
		    : w->endpoints == NEEDS_MSG ? "msg"
						: NULL);
	json_bool(j, "ends_in_flight", w->drain);
	json_bool(j, "takes_turns", w->takes_turns);
	json_bool(j, "goes_by_the_clock", w->goes_by_the_clock);
	json_bool(j, "leaves_endpoint_clean", w->leaves_endpoint_clean);
	json_u64(j, "caps", w->transfer->caps);
	json_bool(j, "has_threads", w->has_threads);
	json_bool(j, "has_own_cqs", w->has_own_cqs);
	json_bool(j, "sleeps_briefly", w->sleeps_briefly);
	json_bool(j, "starts_processes", w->helper);
	json_bool(j, "has_seeds", w->run_alone);
	if (w->max_in_flight)
		json_u64(j, "max_in_flight", w->max_in_flight);
	json_open_array(j, "uses");
	for (const struct option_spec *s = axis_options; s->name; s++)
		if (s->used_by & w->uses)
			write_axis_name(j, NULL, s->name);
	json_close_array(j);
	write_axes(w->options, j);
	write_metrics(w->metrics, j);
	json_close_object(j);
}

static void write_wait(const struct wait_ops *w, struct json *j)
{
	json_open_object(j, NULL);
	json_string(j, "name", w->name);
	json_string(j, "summary", w->summary);
	json_bool(j, "sleeps", !w->spins);
	json_bool(j, "goes_by_the_clock", w->goes_by_the_clock);
	json_bool(j, "has_threads", w->has_threads);
	write_axes(w->options, j);
	json_close_object(j);
}

void catalogue_write(struct json *j)
{
	json_open_object(j, "catalogue");
	json_u64(j, "longest_sleep_ms", SESSION_TIMEOUT_MS);
	json_u64(j, "longest_list", TEXT_LIST_MAX);
	write_axes(axis_options, j);
	json_open_array(j, "workloads");
	for (const struct workload_ops *const *w = workloads; *w; w++)
		write_workload(*w, j);
	json_close_array(j);
	json_open_array(j, "waits");
	for (const struct wait_ops *const *w = waits; *w; w++)
		write_wait(*w, j);
	json_close_array(j);
	json_close_object(j);
}
