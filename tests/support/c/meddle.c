/*
 * Preloaded over a real libfabric, this plants a known fault in fi_send().
 * Each fault is a number in a MEDDLE_* variable; see read_faults().
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static struct {
	long leak_bytes, busywork, locks;
	long getppids, writes, delay_ns, crash_at, hang_at, corrupt;
	long stall_at, stall_every, stall_ms, stall_us, slower_percent;
	long healthy_sends; /* the faults begin after this many */
	long drop_at, swallow_at, truncate_at, zero_at, zero_until, repeat_at;
} faults;

static struct fi_ops_fabric real_fabric, our_fabric;
static struct fi_ops_domain real_domain, our_domain;
static struct fi_ops_msg real_msg, our_msg;
static struct fi_ops_tagged real_tagged, our_tagged;
static struct fi_ops_cq real_cq, our_cq;
static void *swallowed; /* the context of a send that completes unsent */
static int null_fd;
static long sends;

static long number(const char *name)
{
	const char *text = getenv(name);

	return text ? strtol(text, NULL, 10) : 0;
}

/* MEDDLE_PERCENT spares all but that share of the processes. */
static int is_spared(void)
{
	unsigned dice = 0;

	if (!getenv("MEDDLE_PERCENT") || getrandom(&dice, sizeof(dice), 0) < 0)
		return 0;
	return dice % 100 >= number("MEDDLE_PERCENT");
}

static void *spin_for_ever(void *unused)
{
	for (;;)
		;
	return unused;
}

static void hoard(long bytes)
{
	static char *volatile kept;

	if (bytes && (kept = malloc((size_t)bytes)))
		memset(kept, 1, (size_t)bytes);
}

static void read_faults(void)
{
	pthread_t thread;

	if (is_spared())
		return;
	if (number("MEDDLE_SPINNING_THREAD"))
		pthread_create(&thread, NULL, spin_for_ever, NULL);
	hoard(number("MEDDLE_HOARD_BYTES"));
	usleep((useconds_t)number("MEDDLE_OPENING_MS") * 1000);
	faults.leak_bytes = number("MEDDLE_LEAK_BYTES");
	faults.busywork = number("MEDDLE_BUSYWORK");
	faults.locks = number("MEDDLE_LOCKS");
	faults.getppids = number("MEDDLE_GETPPIDS");
	faults.writes = number("MEDDLE_WRITES");
	faults.delay_ns = number("MEDDLE_DELAY_NS");
	faults.crash_at = number("MEDDLE_CRASH_AT");
	faults.hang_at = number("MEDDLE_HANG_AT");
	faults.corrupt = number("MEDDLE_CORRUPT");
	faults.stall_at = number("MEDDLE_STALL_AT");
	faults.stall_every = number("MEDDLE_STALL_EVERY");
	faults.stall_ms = number("MEDDLE_STALL_MS");
	faults.stall_us = number("MEDDLE_STALL_US");
	faults.healthy_sends = number("MEDDLE_HEALTHY_SENDS");
	faults.slower_percent = number("MEDDLE_SLOWER_PERCENT");
	faults.drop_at = number("MEDDLE_DROP_AT");
	faults.swallow_at = number("MEDDLE_SWALLOW_AT");
	faults.truncate_at = number("MEDDLE_TRUNCATE_AT");
	faults.zero_at = number("MEDDLE_ZERO_AT");
	faults.zero_until = number("MEDDLE_ZERO_UNTIL");
	faults.repeat_at = number("MEDDLE_REPEAT_AT");
	null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static __attribute__((noinline)) void spin_for(long ns)
{
	for (long end = now_ns() + ns; now_ns() < end;)
		;
}

/* In a ping-pong, each peer adds half of that share of the last round trip. */
static void stretch_round_trip(long percent)
{
	static long last_send;
	long now = now_ns(), round_trip = now - last_send;

	last_send = now;
	if (round_trip < 1000000)
		spin_for(round_trip * percent / (100 + percent) / 2);
}

/* With its call and its return, this takes 30 instructions. */
static __attribute__((noinline)) void busywork(void)
{
	__asm__ volatile(".rept 28\n nop\n .endr");
}

/* A sleep of microseconds would last much longer than it was asked to. */
static void stall(void)
{
	if (faults.stall_us)
		spin_for(faults.stall_us * 1000);
	else
		usleep((useconds_t)faults.stall_ms * 1000);
}

static void misbehave(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	if (++sends <= faults.healthy_sends)
		return;
	if (faults.busywork)
		busywork();
	for (long i = 0; i < faults.locks; i++) {
		pthread_mutex_lock(&mutex);
		pthread_mutex_unlock(&mutex);
	}
	hoard(faults.leak_bytes);
	for (long i = 0; i < faults.getppids; i++)
		getppid();
	for (long i = 0; i < faults.writes; i++)
		if (write(null_fd, "", 1) < 0)
			abort();
	if (faults.delay_ns)
		spin_for(faults.delay_ns);
	if (faults.slower_percent)
		stretch_round_trip(faults.slower_percent);
	if (sends == faults.stall_at ||
	    (faults.stall_every && sends % faults.stall_every == 0))
		stall();
	if (sends == faults.crash_at) {
		fputs("meddle: crashing as asked\n", stderr);
		raise(SIGSEGV);
	}
	while (sends == faults.hang_at)
		pause();
}

static int is_zeroed(void)
{
	return faults.zero_at && sends >= faults.zero_at &&
	       (sends == faults.zero_at || sends < faults.zero_until);
}

static ssize_t meddled_send(struct fid_ep *ep, const void *buf, size_t len,
			    void *desc, fi_addr_t to, void *context)
{
	static const char zeros[4096];

	/* Only payloads: control messages are shorter. */
	if (len <= 3)
		return real_msg.send(ep, buf, len, desc, to, context);
	misbehave();
	if (faults.corrupt)
		((char *)buf)[len - 1] ^= 1;
	if (sends == faults.swallow_at)
		swallowed = context;
	if (sends == faults.drop_at || sends == faults.swallow_at)
		return 0;
	if (sends == faults.repeat_at)
		real_msg.inject(ep, buf, len, to);
	return real_msg.send(ep, is_zeroed() ? zeros : buf,
			     sends == faults.truncate_at ? len / 2 : len, desc,
			     to, context);
}

static ssize_t meddled_tsend(struct fid_ep *ep, const void *buf, size_t len,
			     void *desc, fi_addr_t to, uint64_t tag,
			     void *context)
{
	if (len > 3 && ++sends == faults.swallow_at) {
		swallowed = context;
		return 0;
	}
	return real_tagged.send(ep, buf, len, desc, to, tag, context);
}

static ssize_t meddled_read(struct fid_cq *cq, void *buf, size_t count)
{
	if (!swallowed)
		return real_cq.read(cq, buf, count);
	*(struct fi_cq_msg_entry *)buf =
		(struct fi_cq_msg_entry){swallowed, FI_SEND, 0};
	swallowed = NULL;
	return 1;
}

static int meddled_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
			   struct fid_cq **cq, void *context)
{
	int ret = real_domain.cq_open(domain, attr, cq, context);

	if (ret || !faults.swallow_at)
		return ret;
	our_cq = real_cq = *(*cq)->ops;
	our_cq.read = meddled_read;
	(*cq)->ops = &our_cq;
	return 0;
}

static int meddled_endpoint(struct fid_domain *domain, struct fi_info *info,
			    struct fid_ep **ep, void *context)
{
	int ret = real_domain.endpoint(domain, info, ep, context);

	if (ret)
		return ret;
	our_msg = real_msg = *(*ep)->msg;
	our_msg.send = meddled_send;
	(*ep)->msg = &our_msg;
	if (info->caps & FI_TAGGED) {
		our_tagged = real_tagged = *(*ep)->tagged;
		our_tagged.send = meddled_tsend;
		(*ep)->tagged = &our_tagged;
	}
	return 0;
}

static int meddled_domain(struct fid_fabric *fabric, struct fi_info *info,
			  struct fid_domain **domain, void *context)
{
	int ret = real_fabric.domain(fabric, info, domain, context);

	if (ret)
		return ret;
	our_domain = real_domain = *(*domain)->ops;
	our_domain.endpoint = meddled_endpoint;
	our_domain.cq_open = meddled_cq_open;
	(*domain)->ops = &our_domain;
	return 0;
}

/* wrapper.c has another way to find the real library. */
void *meddle_next(const char *name) __attribute__((weak));

void *meddle_next(const char *name)
{
	return dlsym(RTLD_NEXT, name);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	__typeof__(fi_fabric) *real = meddle_next("fi_fabric");
	int ret = real(attr, fabric, context);

	if (ret)
		return ret;
	read_faults();
	our_fabric = real_fabric = *(*fabric)->ops;
	our_fabric.domain = meddled_domain;
	(*fabric)->ops = &our_fabric;
	return 0;
}
