/* fabdiff-bench: measures one trial, and judges nothing. */
#include <signal.h>
#include <sys/prctl.h>

#include "core/getinfo.h"
#include "core/library.h"
#include "core/outcome.h"
#include "core/trial.h"
#include "meters/event.h"
#include "support/affinity.h"

static void describe(void)
{
	struct json j = {.out = stdout};

	json_open_object(&j, NULL);
	library_write(&j);
	library_write_parameters(&j);
	json_close_object(&j);
	putchar('\n');
}

static void check_papi(void)
{
	struct json j = {.out = stdout};
	char reason[384];

	json_open_object(&j, NULL);
	json_string(&j, "papi_problem",
		    papi_can_count(reason, sizeof(reason)) ? NULL : reason);
	json_close_object(&j);
	putchar('\n');
}

/* Libraries such as PSM catch these as they load, and litter the directory. */
static void restore_crash_signals(void)
{
#ifndef __SANITIZE_ADDRESS__
	static const int signals[] = {SIGSEGV, SIGBUS, SIGILL,
				      SIGABRT, SIGINT, SIGTERM};

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		signal(signals[i], SIG_DFL);
#endif
}

static void run(const struct options *o)
{
	restore_crash_signals();
	signal(SIGPIPE, SIG_IGN);
	/* The default 50 us of slack would be added to every paced send. */
	prctl(PR_SET_TIMERSLACK, 1);
	if (!o->cpus || !affinity_pin(o->cpus))
		trial_run(o);
}

int main(int argc, char **argv)
{
	struct options options;

	if (!options_parse(&options, argc, argv)) {
		if (options.help)
			options_print_help(stdout);
		else if (options.describe)
			describe();
		else if (options.getinfo)
			getinfo_run(&options);
		else if (options.check_papi)
			check_papi();
		else
			run(&options);
	}
	if (outcome_get() != OUTCOME_OK)
		fprintf(stderr, "fabdiff-bench: %s%s\n", outcome_reason(),
			outcome_get() == OUTCOME_USAGE ? " (see --help)" : "");
	return (int)outcome_get();
}
