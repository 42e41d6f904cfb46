/* One hardware or software event, counted by PAPI or perf_event_open(). */
#ifndef BENCH_EVENT_H
#define BENCH_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PAPI_MAX_SETS 8

/* Running is less than enabled when the kernel had to multiplex. */
struct event_count {
	uint64_t count, enabled_ns, running_ns;
};

struct event {
	char label[160];
	char papi_name[256]; /* empty if it has none */
	bool has_encoding;
	uint64_t type, config[3];
	int cpu; /* -1: this process; else everything on that CPU's PMU */

	const char *method; /* NULL until it is open */
	bool user_only, one_thread;
	char reason[512];
	int fd;
	int papi_set, papi_index;
	struct event_count idle, window, total;
};

/* A try sets e->method, or else e->reason. A read gives the totals so far. */
void perf_event_try(struct event *e);
void perf_event_set_enabled(const struct event *e, bool is_enabled);
bool perf_event_read(const struct event *e, struct event_count *total);

/* PAPI allows one running set for each of its components. */
struct papi {
	const char *why_not;
	bool was_loaded;
	unsigned set_count;
	struct papi_set {
		int handle, component, size;
		bool user_only, one_thread, is_running;
		uint64_t started_ns;
	} sets[PAPI_MAX_SETS];
};

/* Loads PAPI, and gives the reason if it cannot count a process's events. */
bool papi_can_count(char *reason, size_t size);

/* Tries to open an event. `planned` is how many may be added in all. */
void papi_try(struct papi *p, struct event *e, unsigned planned);
void papi_set_enabled(struct papi *p, bool is_enabled);
bool papi_read(const struct papi *p, const struct event *e,
	       struct event_count *total);
void papi_close(struct papi *p);

#endif
