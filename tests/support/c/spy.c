/*
 * Preloaded over a real libfabric, this prints the first calls that a rank
 * makes to stderr, as JSON lines, so that a test can see what a workload does.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <poll.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* So many lines fit in the pipe that the test reads only afterwards. */
#define MOST_TRANSFERS 200

static struct fi_ops_fabric real_fabric, our_fabric;
static struct fi_ops_domain real_domain, our_domain;
static struct fi_ops_av real_av, our_av;
static struct fi_ops_msg real_msg, our_msg;
static struct fi_ops_tagged real_tagged, our_tagged;
static struct fi_ops_atomic real_atomic, our_atomic;

static int transfers;

struct call {
	const char *name;
	const void *buffer;
	size_t length, pieces;
	uint64_t tag;
	fi_addr_t source;
};

static void tell(struct call call)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	fprintf(stderr,
		"{\"call\":\"%s\",\"ns\":%ld,\"buffer\":%" PRIuPTR
		",\"length\":%zu,\"pieces\":%zu,\"tag\":%" PRIu64
		",\"any_source\":%d}\n",
		call.name, now.tv_sec * 1000000000 + now.tv_nsec,
		(uintptr_t)call.buffer, call.length, call.pieces, call.tag,
		call.source == FI_ADDR_UNSPEC);
}

static ssize_t tell_if_early(struct call call, ssize_t ret)
{
	if (!ret && __atomic_add_fetch(&transfers, 1, __ATOMIC_RELAXED) <
			    MOST_TRANSFERS)
		tell(call);
	return ret;
}

/* A sleep's length is the number of transfers before it. */
int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until,
		    struct timespec *left)
{
	__typeof__(clock_nanosleep) *real = dlsym(RTLD_NEXT, "clock_nanosleep");

	tell((struct call){.name = "sleep", .length = (size_t)transfers});
	return real(clock, flags, until, left);
}

/* On shm, only the control socket is read this way. */
ssize_t recv(int fd, void *buffer, size_t length, int flags)
{
	__typeof__(recv) *real = dlsym(RTLD_NEXT, "recv");
	ssize_t got = real(fd, buffer, length, flags);

	if (got > 0 && getenv("SPY_SLOWS_CONTROL")) {
		usleep(1000);
		tell((struct call){.name = "control"});
	}
	return got;
}

/* A rank that waits on the control socket looks once a millisecond. */
int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	__typeof__(poll) *real = dlsym(RTLD_NEXT, "poll");
	static unsigned looks;

	if (timeout_ms == 1 && getenv("SPY_HIDES_CONTROL") && ++looks % 10)
		count = 0;
	return real(fds, count, timeout_ms);
}

/* Like an interrupt, this delays a reading. A prime period meets each kind. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	__typeof__(clock_gettime) *real = dlsym(RTLD_NEXT, "clock_gettime");
	static unsigned readings;

	if (clock == CLOCK_PROCESS_CPUTIME_ID && getenv("SPY_DELAYS_CLOCK") &&
	    ++readings % 7 == 0)
		for (int i = 0; i < 20000; i++)
			getppid();
	return real(clock, now);
}

/* The CPU meter calls this as it starts, and as it stops. */
int getrusage(__rusage_who_t who, struct rusage *usage)
{
	__typeof__(getrusage) *real = dlsym(RTLD_NEXT, "getrusage");

	tell((struct call){.name = "meter"});
	return real(who, usage);
}

static struct call with_pieces(const char *name, const struct iovec *iov,
			       size_t count)
{
	struct call call = {.name = name, .pieces = count};

	for (size_t i = 0; i < count; i++)
		call.length += iov[i].iov_len;
	return call;
}

static ssize_t spy_tsend(struct fid_ep *ep, const void *buf, size_t len,
			 void *desc, fi_addr_t to, uint64_t tag, void *context)
{
	return tell_if_early(
		(struct call){"tsend", buf, len, 1, tag, 0},
		real_tagged.send(ep, buf, len, desc, to, tag, context));
}

static ssize_t spy_trecv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			 fi_addr_t from, uint64_t tag, uint64_t ignore,
			 void *context)
{
	static char elsewhere[4096];

	/* The tags of the ranks come first, and those of lanes after them. */
	if (tag > 1 && getenv("SPY_DISCARDS_LANES"))
		buf = elsewhere;
	return tell_if_early((struct call){"trecv", buf, len, 1, tag, from},
			     real_tagged.recv(ep, buf, len, desc, from, tag,
					      ignore, context));
}

static ssize_t spy_sendv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t to, void *context)
{
	return tell_if_early(with_pieces("sendv", iov, count),
			     real_msg.sendv(ep, iov, desc, count, to, context));
}

static ssize_t spy_recvv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t from,
			 void *context)
{
	return tell_if_early(
		with_pieces("recvv", iov, count),
		real_msg.recvv(ep, iov, desc, count, from, context));
}

/* Only the sends that the provider accepts are counted. */
static ssize_t zero_one_send(struct fid_ep *ep, const void *buf, size_t len,
			     void *desc, fi_addr_t to, void *context)
{
	static const char zeros[4096];
	static long sent;
	const char *number = getenv("SPY_ZEROES_SEND");
	int is_due = number && sent + 1 == strtol(number, NULL, 10);
	ssize_t ret =
		real_msg.send(ep, is_due ? zeros : buf, len, desc, to, context);

	sent += !ret;
	return ret;
}

static ssize_t add_double(struct fid_ep *ep, const void *buf, size_t count,
			  void *desc, fi_addr_t to, uint64_t address,
			  uint64_t key, enum fi_datatype type, enum fi_op op,
			  void *context)
{
	static uint64_t doubled;

	doubled = 2 * *(const uint64_t *)buf;
	return real_atomic.write(ep, &doubled, count, desc, to, address, key,
				 type, op, context);
}

static ssize_t fetch_zeros(struct fid_ep *ep, const void *buf, size_t count,
			   void *desc, void *result, void *result_desc,
			   fi_addr_t to, uint64_t address, uint64_t key,
			   enum fi_datatype type, enum fi_op op, void *context)
{
	static uint64_t elsewhere;

	*(uint64_t *)result = 0;
	return real_atomic.readwrite(ep, buf, count, desc, &elsewhere,
				     result_desc, to, address, key, type, op,
				     context);
}

static int spy_insert(struct fid_av *av, const void *names, size_t count,
		      fi_addr_t *addresses, uint64_t flags, void *context)
{
	tell_if_early((struct call){.name = "av_insert"}, 0);
	return real_av.insert(av, names, count, addresses, flags, context);
}

static int spy_remove(struct fid_av *av, fi_addr_t *addresses, size_t count,
		      uint64_t flags)
{
	tell_if_early((struct call){.name = "av_remove", .tag = *addresses}, 0);
	return real_av.remove(av, addresses, count, flags);
}

static int spy_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		       struct fid_av **av, void *context)
{
	int ret = real_domain.av_open(domain, attr, av, context);

	if (ret)
		return ret;
	our_av = real_av = *(*av)->ops;
	our_av.insert = spy_insert;
	our_av.remove = spy_remove;
	(*av)->ops = &our_av;
	return 0;
}

static int spy_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		       struct fid_cq **cq, void *context)
{
	tell((struct call){.name = "cq_open", .length = attr->size});
	return real_domain.cq_open(domain, attr, cq, context);
}

static int spy_endpoint(struct fid_domain *domain, struct fi_info *info,
			struct fid_ep **ep, void *context)
{
	int ret = real_domain.endpoint(domain, info, ep, context);

	if (ret)
		return ret;
	tell((struct call){.name = "endpoint"});
	our_msg = real_msg = *(*ep)->msg;
	our_msg.sendv = spy_sendv;
	our_msg.recvv = spy_recvv;
	if (getenv("SPY_ZEROES_SEND"))
		our_msg.send = zero_one_send;
	(*ep)->msg = &our_msg;
	our_tagged = real_tagged = *(*ep)->tagged;
	our_tagged.send = spy_tsend;
	our_tagged.recv = spy_trecv;
	(*ep)->tagged = &our_tagged;
	if (getenv("SPY_SPOILS_ATOMICS")) {
		our_atomic = real_atomic = *(*ep)->atomic;
		our_atomic.write = add_double;
		our_atomic.readwrite = fetch_zeros;
		(*ep)->atomic = &our_atomic;
	}
	return 0;
}

static int spy_domain(struct fid_fabric *fabric, struct fi_info *info,
		      struct fid_domain **domain, void *context)
{
	int ret = real_fabric.domain(fabric, info, domain, context);

	if (ret)
		return ret;
	tell((struct call){.name = "domain"});
	our_domain = real_domain = *(*domain)->ops;
	our_domain.av_open = spy_av_open;
	our_domain.cq_open = spy_cq_open;
	our_domain.endpoint = spy_endpoint;
	(*domain)->ops = &our_domain;
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	__typeof__(fi_fabric) *real = dlsym(RTLD_NEXT, "fi_fabric");
	int ret = real(attr, fabric, context);

	if (ret)
		return ret;
	our_fabric = real_fabric = *(*fabric)->ops;
	our_fabric.domain = spy_domain;
	(*fabric)->ops = &our_fabric;
	return 0;
}
