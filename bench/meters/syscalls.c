/* Syscalls by name: from perf tracepoints if allowed, or else from the tap. */
#include <dlfcn.h>
#include <string.h>

#include "meters/meter.h"
#include "meters/tracepoints.h"

struct syscalls_state {
	struct tracepoints tracepoints;
	const char *why_not_perf; /* NULL when perf is in use */
	const uint64_t *tap;
	uint64_t counts[SYSCALL_KINDS];
};

static bool allows(const struct options *o, const char *method)
{
	return !o->syscalls || !strcmp(o->syscalls, method);
}

static void syscalls_open(struct meter *m, const struct options *o)
{
	struct syscalls_state *s = m->state;

	s->why_not_perf = allows(o, "perf") ? tracepoints_open(&s->tracepoints)
					    : "libc was asked for";
	if (!s->why_not_perf)
		return;
	if (!allows(o, "libc")) {
		meter_unavailable(m, "%s", s->why_not_perf);
		return;
	}
	s->tap = dlsym(RTLD_DEFAULT, TAP_SYSCALL_COUNTS);
	if (!s->tap)
		meter_unavailable(
			m, "%s, and libfabdiff-tap.so is not in LD_PRELOAD",
			s->why_not_perf);
}

/*
 * Sets each count to the tap's minus itself. From zero, the first call gives
 * the start values, and the second the differences.
 */
static void subtract_from_tap(struct syscalls_state *s)
{
	for (int i = 0; i < SYSCALL_KINDS; i++)
		s->counts[i] = __atomic_load_n(&s->tap[i], __ATOMIC_RELAXED) -
			       s->counts[i];
}

static void syscalls_start(struct meter *m)
{
	struct syscalls_state *s = m->state;

	if (s->tap)
		subtract_from_tap(s);
	else
		tracepoints_start(&s->tracepoints);
}

static void syscalls_stop(struct meter *m)
{
	struct syscalls_state *s = m->state;

	if (s->tap)
		subtract_from_tap(s);
	else
		tracepoints_stop(&s->tracepoints, s->counts);
}

static const char *blind_spots(const struct syscalls_state *s)
{
	if (s->tap)
		return "calls that libc makes itself (futex under a lock, "
		       "mmap), "
		       "inline syscall instructions, and unlisted wrappers";
	return tracepoints_see_all(&s->tracepoints)
		       ? NULL
		       : "calls outside the named list";
}

static void syscalls_write(const struct meter *m, struct json *j)
{
	const struct syscalls_state *s = m->state;

	json_string(j, "method", s->tap ? "libc" : "perf");
	json_string(j, "blind_spots", blind_spots(s));
	json_string(j, "reason", s->why_not_perf);
	json_open_object(j, "counts");
	for (int i = 0; i < SYSCALL_KINDS; i++)
		if (s->counts[i])
			json_u64(j, syscall_names[i], s->counts[i]);
	json_close_object(j);
}

static void syscalls_close(struct meter *m)
{
	struct syscalls_state *s = m->state;

	if (!s->why_not_perf)
		tracepoints_close(&s->tracepoints);
}

const struct meter_ops meter_syscalls = {
	.name = "syscalls",
	.state_size = sizeof(struct syscalls_state),
	.layer = METER_INNER,
	.wanted = meter_wanted_when_counting,
	.open = syscalls_open,
	.start = syscalls_start,
	.stop = syscalls_stop,
	.write = syscalls_write,
	.close = syscalls_close,
};
