#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "outcome.h"
#include "watchdog.h"

static const char *volatile current_stage = "starting";

static struct iovec piece(const char *text)
{
	return (struct iovec){(void *)text, strlen(text)};
}

/* The hang may be inside malloc or stdio, so neither is used here. */
static void bark(int signal_number)
{
	struct iovec record[] = {
		piece("{\"status\":\"failed\",\"reason\":\"hung while "),
		piece(current_stage),
		piece("\"}\n"),
	};
	ssize_t ignored = writev(STDOUT_FILENO, record, ARRAY_SIZE(record));

	(void)ignored;
	(void)signal_number;
	_exit(OUTCOME_FAILED);
}

void watchdog_arm(uint64_t timeout_ns)
{
	struct sigaction action = {.sa_handler = bark};

	sigaction(SIGALRM, &action, NULL);
	alarm((unsigned)((timeout_ns + NS_PER_S - 1) / NS_PER_S));
}

void watchdog_disarm(void)
{
	alarm(0);
}

void watchdog_enter(const char *stage)
{
	current_stage = stage;
}
