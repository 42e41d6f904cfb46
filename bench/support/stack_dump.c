#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "support/stack_dump.h"
#include "support/util.h"

#define MOST_FRAMES 48
#define LEAST_STACK_BYTES 32768
/* A thread that blocks the signal never answers. */
#define ANSWER_NS (200 * NS_PER_MS)
/* A program that outlives so many faults, as a JVM does, makes use of them. */
#define MOST_FAULTS 8

#if defined(__x86_64__)
#define PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#elif defined(__aarch64__)
#define PC(context) ((context)->uc_mcontext.pc)
#endif

static int (*open_dump)(void);
static struct sigaction earlier[NSIG];
static unsigned faults, answers;
static __thread __attribute__((tls_model("initial-exec"))) sigjmp_buf *escape;

static long thread_id(void)
{
	return syscall(SYS_gettid);
}

/* One write for each line keeps the lines of several threads apart. */
static PRINTF_LIKE(2, 3) void put(int fd, const char *format, ...)
{
	char line[1024];
	va_list arguments;
	int length;

	va_start(arguments, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized) */
	length = vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (length > 0 && (size_t)length < sizeof(line) &&
	    write(fd, line, (size_t)length) < 0)
		return;
}

struct place {
	uintptr_t address; /* it becomes an offset once its file is found */
	const char *file;
};

static int find_place(struct dl_phdr_info *object, size_t size, void *data)
{
	struct place *place = data;
	uintptr_t offset = place->address - object->dlpi_addr;

	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *part = &object->dlpi_phdr[i];

		if (part->p_type != PT_LOAD ||
		    offset - part->p_vaddr >= part->p_memsz)
			continue;
		place->address = offset;
		place->file = object->dlpi_name[0] ? object->dlpi_name
						   : "/proc/self/exe";
		return 1;
	}
	return 0;
}

static void put_frame(int fd, uintptr_t address)
{
	struct place place = {address, "?"};
	char real[PATH_MAX];

	if (dl_iterate_phdr(find_place, &place) && realpath(place.file, real))
		place.file = real;
	put(fd, "frame %ld %zx %s\n", thread_id(), (size_t)place.address,
	    place.file);
}

/* A smashed stack can crash the unwinder, which leaves the frames so far. */
static void unwind(void **frames)
{
	sigset_t faulting, before;
	sigjmp_buf here;

	sigemptyset(&faulting);
	sigaddset(&faulting, SIGSEGV);
	sigaddset(&faulting, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &faulting, &before);
	if (!sigsetjmp(here, 0)) {
		escape = &here;
		backtrace(frames, MOST_FRAMES);
	}
	escape = NULL;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/*
 * Writes the frames from `first` on, which leaves out our own. A return address
 * lies past its call, so the byte before it has the right line.
 */
static void put_stack(const char *kind, uintptr_t first, bool is_return)
{
	void *frames[MOST_FRAMES + 1] = {0}, **frame = frames;
	int fd = open_dump();

	unwind(frames);
	while (first && *frame && (uintptr_t)*frame != first)
		frame++;
	put(fd, "\nstack %ld %s\n", thread_id(), kind);
	if (first)
		put_frame(fd, first - is_return);
	while (*frame && *++frame)
		put_frame(fd, (uintptr_t)*frame - 1);
	close(fd);
}

static void put_mark(const char *kind)
{
	int fd = open_dump();

	put(fd, "stack %ld %s\n", thread_id(), kind);
	close(fd);
}

/* On other processors this gives 0, and a stack keeps the handler's frames. */
static uintptr_t interrupted_at(const ucontext_t *context)
{
#ifdef PC
	return (uintptr_t)PC(context);
#else
	return (void)context, 0;
#endif
}

static const char *kind_of_thread(void)
{
	return thread_id() == getpid() ? "main" : "other";
}

/* A call through a bad pointer lands where nothing can be unwound from. */
static void undo_call(ucontext_t *context)
{
#if defined(__x86_64__)
	greg_t *sp = &context->uc_mcontext.gregs[REG_RSP];

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	PC(context) = *(greg_t *)*sp - 1;
	*sp += (greg_t)sizeof(greg_t);
#elif defined(__aarch64__)
	PC(context) = context->uc_mcontext.regs[30] - 4;
#else
	(void)context;
#endif
}

static void put_crash(const siginfo_t *info, ucontext_t *context)
{
	const mcontext_t registers = context->uc_mcontext;

	if (info->si_signo == SIGSEGV && info->si_code > 0 &&
	    (uintptr_t)info->si_addr == interrupted_at(context))
		undo_call(context);
	put_stack("crash", interrupted_at(context), false);
	context->uc_mcontext = registers;
}

/* A program's own stack for signals may be too small for the unwinder. */
static bool has_room(void)
{
	stack_t stack;

	return sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_ONSTACK) ||
	       stack.ss_size >= LEAST_STACK_BYTES;
}

static void on_crash(int number, siginfo_t *info, void *context)
{
	const struct sigaction *next = &earlier[number];
	int saved_errno = errno;
	bool is_routine;

	if (escape)
		siglongjmp(*escape, 1);
	is_routine =
		__atomic_add_fetch(&faults, 1, __ATOMIC_RELAXED) > MOST_FAULTS;
	/* An empty stack replaces that of a fault that it outlived. */
	if (has_room() && (!is_routine || next->sa_handler == SIG_DFL))
		put_crash(info, context);
	else if (faults <= MOST_FAULTS + 1)
		put_mark("crash");
	errno = saved_errno;
	if (next->sa_handler == SIG_DFL) {
		signal(number, SIG_DFL);
		raise(number);
	} else if (next->sa_flags & SA_SIGINFO) {
		next->sa_sigaction(number, info, context);
	} else {
		next->sa_handler(number);
	}
}

/* Returns how many it asked. opendir() would call malloc. */
static unsigned ask_other_threads(void)
{
	int fd = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char list[2048];
	unsigned asked = 0;
	long size;

	while ((size = syscall(SYS_getdents64, fd, list, sizeof(list))) > 0) {
		for (const char *at = list; at < list + size;) {
			const struct dirent64 *entry = (const void *)at;
			long id = strtol(entry->d_name, NULL, 10);

			if (id && id != thread_id())
				asked += !syscall(SYS_tgkill, getpid(), id,
						  STACK_DUMP_SIGNAL);
			at += entry->d_reclen;
		}
	}
	close(fd);
	return asked;
}

void stack_dump_all_threads(void *context)
{
	uint64_t deadline;
	unsigned wanted;

	if (!open_dump)
		return;
	put_stack(kind_of_thread(), interrupted_at(context), false);
	wanted = __atomic_load_n(&answers, __ATOMIC_RELAXED);
	wanted += ask_other_threads();
	deadline = now_ns() + ANSWER_NS;
	while (__atomic_load_n(&answers, __ATOMIC_RELAXED) < wanted &&
	       now_ns() < deadline)
		sleep_until_ns(now_ns() + NS_PER_MS);
	put_mark("end");
}

void stack_dump_from(void *return_address)
{
	int saved_errno = errno;

	if (open_dump)
		put_stack(kind_of_thread(), (uintptr_t)return_address, true);
	errno = saved_errno;
}

static void on_request(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	(void)number;
	if (info->si_code == SI_USER) {
		stack_dump_all_threads(context);
	} else if (info->si_code == SI_TKILL) {
		put_stack(kind_of_thread(), interrupted_at(context), false);
		__atomic_add_fetch(&answers, 1, __ATOMIC_RELAXED);
	}
	errno = saved_errno;
}

/* Ours takes the flags and mask of an earlier handler, since it calls that. */
static void catch_crash(int number)
{
	struct sigaction ours;

	if (sigaction(number, NULL, &ours) || ours.sa_handler == SIG_IGN)
		return;
	earlier[number] = ours;
	if (ours.sa_handler == SIG_DFL)
		ours.sa_flags = SA_ONSTACK;
	ours.sa_flags |= SA_SIGINFO;
	ours.sa_sigaction = on_crash;
	sigaction(number, &ours, NULL);
}

void stack_dump_install(int (*open_output)(void))
{
	static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
	static char room[8 * LEAST_STACK_BYTES];
	const stack_t for_overflows = {.ss_sp = room, .ss_size = sizeof(room)};
	const struct sigaction request = {.sa_sigaction = on_request,
					  .sa_flags = SA_SIGINFO | SA_RESTART};
	struct sigaction action;
	stack_t stack;
	void *frame;

	/* The first call loads the unwinder, which a broken heap would not. */
	backtrace(&frame, 1);
	open_dump = open_output;
	if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE)
		sigaltstack(&for_overflows, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		catch_crash(crashes[i]);
	if (!sigaction(STACK_DUMP_SIGNAL, NULL, &action) &&
	    action.sa_handler == SIG_DFL)
		sigaction(STACK_DUMP_SIGNAL, &request, NULL);
}
