#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "core/protocol.h"
#include "core/watchdog.h"
#include "support/outcome.h"
#include "support/stack_dump.h"

static const char *volatile current_stage = "starting";
static void (*expiry_hook)(struct json *j);

/*
 * The hang may be inside malloc, or hold stdout's lock. So the record goes
 * through a stream of its own, whose buffer is ready beforehand.
 */
static FILE *own_stdout;

static void on_timeout(int signal_number, siginfo_t *info, void *context)
{
	struct json j = protocol_begin(own_stdout, "record");

	(void)signal_number, (void)info;
	if (expiry_hook)
		expiry_hook(&j);
	outcome_set(OUTCOME_FAILED, FAILURE_HANG, 0, "hung while %s",
		    current_stage);
	outcome_write(&j);
	protocol_end(&j);
	stack_dump_all_threads(context);
	_exit((int)outcome_get());
}

static void install_handler(void)
{
	static char buffer[BUFSIZ];
	struct sigaction action = {.sa_sigaction = on_timeout,
				   .sa_flags = SA_SIGINFO};

	/* With no stream, the alarm's default action still ends the process. */
	own_stdout = fdopen(STDOUT_FILENO, "w");
	if (own_stdout && !setvbuf(own_stdout, buffer, _IOFBF, sizeof(buffer)))
		sigaction(SIGALRM, &action, NULL);
}

void watchdog_arm(uint64_t timeout_ns)
{
	const struct itimerval once = {
		.it_value = {(time_t)(timeout_ns / NS_PER_S),
			     (suseconds_t)(timeout_ns % NS_PER_S / NS_PER_US) |
				     1}};

	if (!own_stdout)
		install_handler();
	setitimer(ITIMER_REAL, &once, NULL);
}

void watchdog_disarm(void)
{
	static const struct itimerval never;

	setitimer(ITIMER_REAL, &never, NULL);
}

void watchdog_enter(const char *stage)
{
	current_stage = stage;
}

void watchdog_on_expiry(void (*hook)(struct json *j))
{
	expiry_hook = hook;
}
