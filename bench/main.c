/* fabdiff-bench runs one rank of a trial. The harness does the judging. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "core/catalogue.h"
#include "core/command_line.h"
#include "core/getinfo.h"
#include "core/library.h"
#include "core/offers.h"
#include "core/protocol.h"
#include "core/sweep.h"
#include "core/trial.h"
#include "core/watch.h"
#include "meters/event.h"
#include "support/outcome.h"
#include "support/reach.h"
#include "support/shm_files.h"
#include "support/stack_dump.h"

static void describe(void)
{
	struct library_parameters parameters = library_get_parameters();
	struct json j = protocol_begin(stdout, "description");

	library_write(&j);
	library_write_parameters(&parameters, &j);
	catalogue_write(&j);
	protocol_end(&j);
}

static void check_papi(void)
{
	char reason[384];
	bool can_count = papi_can_count(reason, sizeof(reason));
	struct json j = protocol_begin(stdout, "papi");

	json_string(&j, "papi_problem", can_count ? NULL : reason);
	protocol_end(&j);
}

/* Libraries such as PSM catch these signals, and leave backtrace files. */
static void restore_crash_signals(void)
{
#ifndef __SANITIZE_ADDRESS__
	static const int signals[] = {SIGSEGV, SIGBUS, SIGILL,
				      SIGABRT, SIGINT, SIGTERM};

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		signal(signals[i], SIG_DFL);
#endif
}

static int copy_stdout(void)
{
	return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
}

static void run(const struct options *o)
{
	restore_crash_signals();
	if (protocol_is_enabled())
		stack_dump_install(copy_stdout);
	signal(SIGPIPE, SIG_IGN);
	/* The default 50 us of slack would be added to every paced send. */
	prctl(PR_SET_TIMERSLACK, 1);
	if (o->sweeps)
		sweep_run();
	else if (!reach_watch(&o->reach))
		trial_run(o);
}

int main(int argc, char **argv)
{
	struct options *o = options_reset();

	remove_shm_files_of(getpid());
	if (!command_line_parse(o, argc, argv)) {
		if (o->help)
			command_line_print_help(stdout);
		else if (o->describe)
			describe();
		else if (o->getinfo)
			getinfo_run(o);
		else if (o->offers.count)
			offers_run(o);
		else if (o->watch)
			watch_run(o);
		else if (o->check_papi)
			check_papi();
		else
			run(o);
	}
	if (outcome_get() != OUTCOME_OK)
		protocol_say_failure();
	/* A rank that failed has not closed its endpoint. */
	remove_shm_files_of(getpid());
	return (int)outcome_get();
}
