#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "support/affinity.h"
#include "support/outcome.h"

static bool take_cpu(const char **text, unsigned long *cpu)
{
	char *rest;

	if (!isdigit((unsigned char)**text))
		return false;
	*cpu = strtoul(*text, &rest, 10);
	*text = rest;
	return *cpu < CPU_SETSIZE;
}

bool affinity_parse(const char *list, cpu_set_t *cpus)
{
	CPU_ZERO(cpus);
	for (;; list++) {
		unsigned long first, last;

		if (!take_cpu(&list, &first))
			return false;
		last = first;
		if (*list == '-') {
			list++;
			if (!take_cpu(&list, &last) || last < first)
				return false;
		}
		for (; first <= last; first++)
			CPU_SET(first, cpus);
		if (*list != ',')
			return !*list;
	}
}

int affinity_pin(const char *list)
{
	cpu_set_t cpus;

	if (!affinity_parse(list, &cpus))
		return bad_usage("--cpus \"%s\" is not a list like 2,4-5",
				 list);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		return fail(-errno, "cannot run on CPUs %s", list);
	return 0;
}
