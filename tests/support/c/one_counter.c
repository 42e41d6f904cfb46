/*
 * This stands in for PAPI on a PMU with one counter, which a started set pins.
 * The counter is a lock on the file that ONE_COUNTER names. Each start counts
 * from zero, and each reading finds one event more.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>

#define VERSION 0x07000000
#define PAPI_ESYS (-3)

/* The callers' arguments are of no use to these. */
#define RETURNS(function, result)                                              \
	int function(void);                                                    \
	int function(void)                                                     \
	{                                                                      \
		return result;                                                 \
	}

static int counter;
static long long count;

static int initialise(void)
{
	counter = open(getenv("ONE_COUNTER") ?: "", O_RDONLY | O_CLOEXEC);
	return VERSION;
}

static int start(void)
{
	count = 0;
	return flock(counter, LOCK_EX | LOCK_NB) ? PAPI_ESYS : 0;
}

RETURNS(PAPI_get_opt, VERSION)
RETURNS(PAPI_library_init, initialise())
RETURNS(PAPI_event_name_to_code, 0)
RETURNS(PAPI_get_event_component, 0)
RETURNS(PAPI_set_cmp_domain, 0)
RETURNS(PAPI_create_eventset, 0)
RETURNS(PAPI_assign_eventset_component, 0)
RETURNS(PAPI_set_opt, 0)
RETURNS(PAPI_add_event, 0)
RETURNS(PAPI_start, start())
RETURNS(PAPI_stop, flock(counter, LOCK_UN))
RETURNS(PAPI_shutdown, 0)

int PAPI_read(int set, long long *values);

int PAPI_read(int set, long long *values)
{
	(void)set;
	*values = ++count;
	return 0;
}
