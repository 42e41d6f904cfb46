#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "agent/escort.h"
#include "support/shm_files.h"
#include "support/stack_dump.h"
#include "tap/syscall_list.h"
#include "tap/verbs.h"
#include "witness/record.h"

#define NS_PER_S UINT64_C(1000000000)

struct tapped {
	uint64_t syscalls[SYSCALL_KINDS];
	struct tap_verbs verbs;
};

struct seen seen;
bool is_counting;

/* These are copies, since a program may clear its environment. */
static char directory[256], role[16], world_size[16], rank[16];
static bool has_file, is_escorted, is_saving;
static const uint64_t *tap_syscalls;
static __typeof__(fabdiff_tap_read) *tap_read;
static struct tapped before_traffic;
/* These are real paths. A tab follows each plug-in's. */
static char plugins[8192], libibverbs[PATH_MAX];
static char text[32768];
static size_t length;

static __attribute__((format(printf, 1, 2))) void add(const char *format, ...)
{
	va_list arguments;
	int wanted;

	va_start(arguments, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized) */
	wanted = vsnprintf(text + length, sizeof(text) - length, format,
			   arguments);
	va_end(arguments);
	if (wanted > 0 && length + (size_t)wanted < sizeof(text))
		length += (size_t)wanted;
}

static void add_count(const char *name, uint64_t count)
{
	add("%s %" PRIu64 "\n", name, count);
}

static void read_tap(struct tapped *tapped)
{
	if (tap_syscalls)
		memcpy(tapped->syscalls, tap_syscalls,
		       sizeof(tapped->syscalls));
	if (tap_read)
		tap_read(&tapped->verbs);
}

static void add_tapped(void)
{
	const struct tapped *before = &before_traffic;
	struct tapped now = {0};

	read_tap(&now);
#define ADD_SYSCALL_AT(name, index)                                            \
	add_count("syscall:" name,                                             \
		  now.syscalls[index] - before->syscalls[index]);
#define ADD_SYSCALL(name) ADD_SYSCALL_AT(#name, SYSCALL_##name)
#define ADD_VERBS(name)                                                        \
	add_count("verbs:" #name,                                              \
		  now.verbs.counts.name - before->verbs.counts.name);
#define ADD_ATTRIBUTE(name) add_count("qp:" #name, now.verbs.qp.name);
	NAMED_SYSCALLS(ADD_SYSCALL)
	ADD_SYSCALL_AT("other", SYSCALL_OTHER)
	VERBS_COUNTS(ADD_VERBS)
	if (now.verbs.has_qp) {
		QP_ATTRIBUTES(ADD_ATTRIBUTE)
	}
}

static uint64_t ns_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * 1000;
}

static void add_totals(void)
{
	struct rusage usage = {0};

	getrusage(RUSAGE_SELF, &usage);
	add_count("user_ns", ns_of(usage.ru_utime));
	add_count("system_ns", ns_of(usage.ru_stime));
	add_count("resident_bytes", (uint64_t)usage.ru_maxrss * 1024);
	if (!is_counting || !seen.counts.first_ns)
		return;
	add_tapped();
	add_count("traffic_ns", seen.counts.last_ns - seen.counts.first_ns);
	add_count("longest_stall_ns", seen.counts.longest_stall_ns);
	for (int i = 0; i < SIZE_CLASSES; i++)
		if (seen.counts.of_class[i])
			add("size:%" PRIu64 " %" PRIu64 "\n",
			    seen.counts.size_of_class[i],
			    seen.counts.of_class[i]);
}

static void write_file(const char *name, int flags)
{
	char path[sizeof(directory) + 128];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
	if (fd < 0)
		return;
	if (write(fd, text, length) < 0)
		unlink(path);
	close(fd);
}

static void save(bool has_ended)
{
	char host[65] = "", name[96];

	/* A signal may arrive in here, so a second caller does not wait. */
	if (__atomic_test_and_set(&is_saving, __ATOMIC_ACQUIRE))
		return;
	length = 0;
	gethostname(host, sizeof(host) - 1);
	add("host %s\nplugins %s\nlibibverbs %s\n", host, plugins, libibverbs);
	add("role %s\nworld_size %s\nlibrary %s\nprovider %s\n", role,
	    world_size, seen.library, seen.provider);
	add("caps %s\nmode %s\n", seen.caps, seen.mode);
	if (seen.endpoint)
		add("endpoint %s\nthreading %s\n", seen.endpoint,
		    seen.threading);
#define ADD_SEEN(name) add_count(#name, seen.name)
#define ADD_COUNT(name) add_count(#name, seen.counts.name);
	ADD_SEEN(inject_size);
	ADD_SEEN(tx_size);
	ADD_SEEN(rx_size);
	ADD_SEEN(iov_limit);
	ADD_SEEN(api);
	ADD_SEEN(refused_api);
	WITNESS_COUNTS(ADD_COUNT);
	add_count("is_escorted", is_escorted);
	if (has_ended)
		add_totals();
	snprintf(name, sizeof(name), "process-%s-%d", host, getpid());
	write_file(name, O_TRUNC);
	__atomic_clear(&is_saving, __ATOMIC_RELEASE);
}

/* The escort has the CPU time of its descendants, but not of srun's ranks. */
static bool descends_from_escort(void)
{
	for (long pid = getppid(); pid > 1;) {
		char path[64], line[256] = "";
		const char *name_end;
		int fd;

		snprintf(path, sizeof(path), "/proc/%ld/stat", pid);
		fd = open(path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			return false;
		name_end = read(fd, line, sizeof(line) - 1) > 0
				   ? strrchr(line, ')')
				   : NULL;
		close(fd);
		if (strstr(line, "(" ESCORT_NAME ")"))
			return true;
		pid = name_end ? strtol(name_end + strlen(") S"), NULL, 10) : 0;
	}
	return false;
}

static void save_and_end(int number)
{
	save(true);
	raise(number);
}

static void forget_the_parents_counts(void)
{
	memset(&seen.counts, 0, sizeof(seen.counts));
	is_saving = false;
}

void record_save(void)
{
	struct sigaction own = {.sa_handler = save_and_end,
				.sa_flags = (int)SA_RESETHAND};
	struct sigaction programs;

	if (!directory[0])
		return;
	if (!has_file) {
		has_file = true;
		is_escorted = descends_from_escort();
		pthread_atfork(NULL, NULL, forget_the_parents_counts);
		/* A server is ended by SIGTERM, which runs no destructor. */
		if (!sigaction(SIGTERM, NULL, &programs) &&
		    programs.sa_handler == SIG_DFL)
			sigaction(SIGTERM, &own, NULL);
	}
	save(false);
}

static int open_file_of_stacks(void)
{
	char host[65] = "", path[sizeof(directory) + 128];

	gethostname(host, sizeof(host) - 1);
	snprintf(path, sizeof(path), "%s/stack-%s-%s-%s-%d", directory, role,
		 rank, host, getpid());
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

void record_stacks(void)
{
	static bool is_installed;

	if (!directory[0] ||
	    __atomic_test_and_set(&is_installed, __ATOMIC_RELAXED))
		return;
	stack_dump_install(open_file_of_stacks);
	/* The file tells the agent that this process can be asked. */
	close(open_file_of_stacks());
}

static int note_provider(struct dl_phdr_info *info, size_t size, void *unused)
{
	size_t used = strlen(plugins);
	char path[PATH_MAX];

	(void)size, (void)unused;
	if (!fnmatch("*-fi.so", info->dlpi_name, 0) &&
	    realpath(info->dlpi_name, path))
		snprintf(plugins + used, sizeof(plugins) - used, "%s\t", path);
	if (strstr(info->dlpi_name, "/libibverbs.so") &&
	    realpath(info->dlpi_name, path))
		COPY(libibverbs, path);
	return 0;
}

void record_providers(void)
{
	static bool were_noted;

	if (!__atomic_test_and_set(&were_noted, __ATOMIC_RELAXED))
		dl_iterate_phdr(note_provider, NULL);
}

void record_traffic(void)
{
	__typeof__(seen.counts) *c = &seen.counts;
	uint64_t now, last;
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	now = (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
	last = __atomic_exchange_n(&c->last_ns, now, __ATOMIC_RELAXED);
	if (!last) {
		c->first_ns = now;
		record_save();
		read_tap(&before_traffic);
	} else if (now > last + c->longest_stall_ns) {
		c->longest_stall_ns = now - last;
	}
}

void record_readiness(void)
{
	static bool was_told;
	char path[sizeof(directory) + 16];

	if (was_told || strcmp(role, "server") != 0)
		return;
	was_told = true;
	snprintf(path, sizeof(path), "%s/ready", directory);
	close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

static void copy_variable(char *copy, size_t size, const char *name)
{
	const char *value = getenv(name);

	if (value)
		snprintf(copy, size, "%s", value);
}

static __attribute__((constructor)) void begin(void)
{
	remove_shm_files_of(getpid());
	copy_variable(directory, sizeof(directory), WITNESS_VARIABLE);
	copy_variable(role, sizeof(role), "FABDIFF_ROLE");
	if (getenv("PMIX_RANK"))
		copy_variable(world_size, sizeof(world_size),
			      "SLURM_STEP_NUM_TASKS");
	copy_variable(world_size, sizeof(world_size), "PMI_SIZE");
	copy_variable(world_size, sizeof(world_size), "OMPI_COMM_WORLD_SIZE");
	copy_variable(rank, sizeof(rank), "PMI_RANK");
	copy_variable(rank, sizeof(rank), "PMIX_RANK");
	is_counting = getenv("FABDIFF_COUNTING");
	if (!is_counting)
		return;
	tap_syscalls = dlsym(RTLD_DEFAULT, TAP_SYSCALL_COUNTS);
	tap_read = dlsym(RTLD_DEFAULT, TAP_READ);
}

static int add_library(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size, (void)unused;
	if (strchr(info->dlpi_name, '/'))
		add("\t%s", info->dlpi_name);
	return 0;
}

/*
 * A process that never called libfabric leaves a line with its program and
 * libraries, to explain a failure.
 */
static __attribute__((destructor)) void end(void)
{
	char program[4096] = "";

	if (has_file) {
		save(true);
	} else if (directory[0] && readlink("/proc/self/exe", program,
					    sizeof(program) - 1) > 0) {
		add("\n%s\t%s", world_size, program);
		dl_iterate_phdr(add_library, NULL);
		write_file("others", O_APPEND);
	}
}
