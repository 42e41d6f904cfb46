/* A program that outlives a fault by its own handler, which ends it at the
 * next. */
#include <rdma/fabric.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static int *volatile nowhere;
static sigjmp_buf again;

static void on_fault(int number, siginfo_t *info, void *context)
{
	static int faults;

	if (!faults++)
		siglongjmp(again, 1);
	_exit(number == SIGSEGV && !info->si_addr && context ? 42 : 1);
}

static __attribute__((noinline)) void last_fault(void)
{
	*nowhere = 2;
}

int main(void)
{
	struct sigaction own = {.sa_sigaction = on_fault,
				.sa_flags = SA_SIGINFO};
	struct fi_info *info;

	sigaction(SIGSEGV, &own, NULL);
	fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, NULL, &info);
	if (!sigsetjmp(again, 1))
		*nowhere = 1;
	last_fault();
	return 0;
}
