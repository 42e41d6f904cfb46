/*
 * A program of calls that is made from a seed, and checked against a model.
 * It is not timed. docs/reference/scenarios.md says what it draws on.
 */
#include "core/watchdog.h"
#include "support/outcome.h"
#include "workloads/scenario/footprint.h"
#include "workloads/scenario/listing.h"
#include "workloads/scenario/phase.h"
#include "workloads/scenario/terms.h"
#include "workloads/workload.h"

#define LEAST_LEAK 4096

static uint64_t seed;
static const char *keep;

struct scenario {
	const struct options *options;
	const char *source;
	struct control control; /* of the ranks that take part */
	struct program drawn;
	bool is_repeat;
};

/* These are static since they are large, and must not count as a leak. */
static struct runner runner;
static struct program program;

static void say_program(const struct scenario *s, bool is_fitted)
{
	if (is_server(s->options) && s->options->protocol && !s->is_repeat)
		listing_say(&program, is_fitted, runner.objects.is_rdm);
}

static int set_up(struct scenario *s)
{
	struct objects *o = &runner.objects;

	program = s->drawn;
	*o = (struct objects){
		.program = &program,
		.control = &s->control,
		.rank = s->control.rank,
		.is_rdm = s->options->endpoint_type == ENDPOINT_RDM,
	};
	runner_reset(&runner);
	watchdog_enter("opening the provider");
	watchdog_arm(s->options->timeout_ns);
	if (terms_ask(o, s->options, s->source))
		return -1;
	/* The harness must have the set-up before any rank can crash. */
	say_program(s, false);
	if (control_barrier(&s->control, NULL) || objects_open(o) ||
	    control_barrier(&s->control, NULL))
		return -1;
	runner_enter(&runner, "connecting over the fabric");
	if (objects_connect(o) || terms_agree(o))
		return -1;
	say_program(s, true);
	return 0;
}

static int run_once(void *context)
{
	struct scenario *s = context;

	if (set_up(s))
		return -1;
	s->is_repeat = true;
	for (const struct step *first = program.steps;
	     first < program.steps + program.step_count;
	     first = phase_end(&program, first))
		if (runner_run_phase(&runner, first,
				     phase_end(&program, first)))
			return -1;
	runner_enter(&runner, "closing the fabric");
	return control_barrier(&s->control, NULL)
		       ?: objects_close(&runner.objects);
}

static int run_scenario(struct session *session, const char *source)
{
	const struct options *o = session->options;
	static struct scenario s;
	struct parts kept;

	if (!parts_parse(&kept, keep))
		return bad_usage("--keep \"%s\" is not all, none, or numbers "
				 "below %d such as 0.20.26",
				 keep, MOST_PARTS);
	s = (struct scenario){o, source, .control = session->control};
	program_draw(&s.drawn, seed, &kept, session->control.ranks);
	s.control.ranks = s.drawn.ranks;
	runner.patience_ns = o->traffic_timeout_ns ?: o->timeout_ns;
	if (s.control.rank < s.control.ranks &&
	    footprint_check(&s.control, run_once, &s, "after all is closed",
			    LEAST_LEAK))
		return -1;
	/* The ranks that take part have watchdogs, and end this wait. */
	watchdog_disarm();
	return control_barrier(&session->control, NULL);
}

static const struct option_spec options[] = {
	{"seed", OPTION_COUNT, &seed, .fallback = "0", .max = UINT32_MAX,
	 .help = "the program to run; with 0, the harness searches through "
		 "many"},
	{"keep", OPTION_TEXT, &keep, .fallback = "all", .metavar = "N.N.N",
	 .help = "the parts of the seed's program to run, as shrinking found "
		 "them"},
	{0},
};

const struct workload_ops workload_scenario = {
	.name = "scenario",
	.summary = "a random program of correct calls, checked against a model",
	.transfer = &transfer_send,
	.uses = USES_RANKS,
	.options = options,
	.endpoints = NEEDS_SEVERAL,
	.has_no_load = true,
	.gates = WORDS("works"),
	.run_alone = run_scenario,
};
