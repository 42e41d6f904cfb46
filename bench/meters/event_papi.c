/* PAPI is loaded at run time, so one binary serves nodes that lack it too. */
#include <stdio.h>

#include "core/options.h"
#include "meters/event.h"
#include "support/util.h"

#if __has_include(<papi.h>)

#include <dlfcn.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <papi.h>
#include <stdlib.h>

#define PAPI_VARIABLE "FABDIFF_PAPI"

/* More events than this may not fit a PMU at once. */
#define EVENTS_WITHOUT_MULTIPLEXING 4

static void *library;

#define CALL(function, ...)                                                    \
	((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static void *open_library(void)
{
	const char *chosen = getenv(PAPI_VARIABLE);
	char name[PATH_MAX];
	void *found;

	if (chosen && *chosen) {
		snprintf(name, sizeof(name), "%s/lib/libpapi.so", chosen);
		found = dlopen(name, RTLD_NOW);
		return found ? found : dlopen(chosen, RTLD_NOW);
	}
	snprintf(name, sizeof(name), "libpapi.so.%d.%d",
		 PAPI_VERSION_MAJOR(PAPI_VERSION),
		 PAPI_VERSION_MINOR(PAPI_VERSION));
	found = dlopen(name, RTLD_NOW);
	return found ? found : dlopen("libpapi.so", RTLD_NOW);
}

/* The calls and structs used here are alike in every release since 5. */
static int library_version(void)
{
	return CALL(PAPI_get_opt, PAPI_LIB_VERSION, NULL) & ~0xffff;
}

static const char *load(void)
{
	const char *chosen = getenv(PAPI_VARIABLE);

	library = open_library();
	if (library && dlsym(library, "PAPI_library_init"))
		return CALL(PAPI_library_init, library_version()) ==
				       library_version()
			       ? NULL
			       : "PAPI does not start on this node";
	return chosen && *chosen ? PAPI_VARIABLE
		       " names neither a PAPI library nor its prefix"
				 : "PAPI is not on this node; install it, or "
				   "name a perf event";
}

/* PAPI switches a component off on a CPU that is newer than itself. */
static bool explain_disabled(const char *name, char *reason, size_t size)
{
	const PAPI_component_info_t *component = CALL(
		PAPI_get_component_info, CALL(PAPI_get_component_index, name));
	int version = library_version();

	if (!component || !component->disabled_reason[0])
		return false;
	snprintf(reason, size,
		 "PAPI %d.%d has disabled its %s component (%.120s); "
		 "set " PAPI_VARIABLE " to a newer PAPI, or name a perf event",
		 PAPI_VERSION_MAJOR(version), PAPI_VERSION_MINOR(version), name,
		 component->disabled_reason);
	return true;
}

/*
 * By default PAPI counts one thread, in user mode, which hides what syscalls
 * cost. It checks both requests by opening a hardware counter, so on a machine
 * with no PMU only the default domain, set before the set is made, takes hold.
 */
static void widen(struct papi_set *set)
{
	PAPI_option_t inherit = {.inherit = {set->handle, PAPI_INHERIT_ALL}};
	PAPI_option_t domain = {.domain = {.eventset = set->handle}};

	set->one_thread = CALL(PAPI_set_opt, PAPI_INHERIT, &inherit) != PAPI_OK;
	CALL(PAPI_get_opt, PAPI_DOMAIN, &domain);
	set->user_only = !(domain.domain.domain & PAPI_DOM_KERNEL);
}

static int find_set(struct papi *p, const struct event *e, int component,
		    unsigned planned)
{
	struct papi_set *set = p->sets;
	int ret;

	for (; set < p->sets + p->set_count; set++)
		if (set->component == component)
			return (int)(set - p->sets);
	if (p->set_count == PAPI_MAX_SETS)
		return PAPI_ECOUNT;
	*set = (struct papi_set){.handle = PAPI_NULL, .component = component};
	CALL(PAPI_set_cmp_domain, PAPI_DOM_ALL, component);
	ret = CALL(PAPI_create_eventset, &set->handle);
	if (ret == PAPI_OK)
		ret = CALL(PAPI_assign_eventset_component, set->handle,
			   component);
	if (ret != PAPI_OK)
		return ret;
	if (e->cpu < 0)
		widen(set);
	if (planned > EVENTS_WITHOUT_MULTIPLEXING &&
	    CALL(PAPI_multiplex_init) == PAPI_OK)
		CALL(PAPI_set_multiplex, set->handle);
	return (int)p->set_count++;
}

static int add_event(struct papi *p, struct event *e, unsigned planned)
{
	int code = 0;
	int ret = CALL(PAPI_event_name_to_code, e->papi_name, &code);
	struct papi_set *set;

	if (ret != PAPI_OK)
		return ret;
	e->papi_set =
		find_set(p, e, CALL(PAPI_get_event_component, code), planned);
	if (e->papi_set < 0)
		return e->papi_set;
	set = &p->sets[e->papi_set];
	/* perf can follow every thread, so leave this event to perf. */
	if (set->one_thread && e->has_encoding && e->type == PERF_TYPE_HARDWARE)
		return PAPI_ENOSUPP;
	ret = CALL(PAPI_add_event, set->handle, code);
	if (ret != PAPI_OK)
		return ret;
	e->papi_index = set->size++;
	e->user_only = set->user_only;
	e->one_thread = set->one_thread;
	return PAPI_OK;
}

void papi_try(struct papi *p, struct event *e, unsigned planned)
{
	int ret;

	if (!p->was_loaded)
		p->why_not = load();
	p->was_loaded = true;
	if (p->why_not) {
		snprintf(e->reason, sizeof(e->reason), "%s", p->why_not);
		return;
	}
	ret = add_event(p, e, planned);
	if (ret == PAPI_OK)
		e->method = "papi";
	else if (!explain_disabled(e->cpu < 0 ? "perf_event"
					      : "perf_event_uncore",
				   e->reason, sizeof(e->reason)))
		snprintf(e->reason, sizeof(e->reason),
			 "PAPI cannot count it (%s); see papi_native_avail, "
			 "and kernel.perf_event_paranoid",
			 CALL(PAPI_strerror, ret));
}

bool papi_can_count(char *reason, size_t size)
{
	const char *why_not = load();

	if (why_not)
		snprintf(reason, size, "%s", why_not);
	return !why_not && !explain_disabled("perf_event", reason, size);
}

static void start_set(struct papi_set *set)
{
	set->is_running = set->size && CALL(PAPI_start, set->handle) == PAPI_OK;
	set->started_ns = now_ns();
}

static void stop_set(struct papi_set *set)
{
	long long values[TEXT_LIST_MAX];

	if (set->is_running)
		CALL(PAPI_stop, set->handle, values);
	set->is_running = false;
}

/* PAPI pins its events, so no other rank could count while a set runs. */
void papi_set_enabled(struct papi *p, bool is_enabled)
{
	for (struct papi_set *set = p->sets; set < p->sets + p->set_count;
	     set++)
		(is_enabled ? start_set : stop_set)(set);
}

/* PAPI scales multiplexed counts itself, so running equals enabled here. */
bool papi_read(const struct papi *p, const struct event *e,
	       struct event_count *total)
{
	const struct papi_set *set = &p->sets[e->papi_set];
	long long values[TEXT_LIST_MAX];

	if (!set->is_running || CALL(PAPI_read, set->handle, values) != PAPI_OK)
		return false;
	total->count = (uint64_t)values[e->papi_index];
	total->enabled_ns = total->running_ns = now_ns() - set->started_ns;
	return true;
}

void papi_close(struct papi *p)
{
	if (p->was_loaded && !p->why_not)
		CALL(PAPI_shutdown);
}

#else

bool papi_can_count(char *reason, size_t size)
{
	snprintf(reason, size,
		 "the benchmark was built without PAPI; install its headers "
		 "and clear fabdiff's cache");
	return false;
}

void papi_try(struct papi *p, struct event *e, unsigned planned)
{
	(void)p;
	(void)planned;
	papi_can_count(e->reason, sizeof(e->reason));
}

void papi_set_enabled(struct papi *p, bool is_enabled)
{
	(void)p;
	(void)is_enabled;
}

bool papi_read(const struct papi *p, const struct event *e,
	       struct event_count *total)
{
	(void)p;
	(void)e;
	(void)total;
	return false;
}

void papi_close(struct papi *p)
{
	(void)p;
}

#endif
