#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define PROVIDER "tcp"
#define CAPS (FI_MSG | FI_RMA)
#define RANKS 2
#define USES_IP 1
#define SLEEPS 0
#define BUFFER_BYTES 4096
#define TIMEOUT_SECONDS 5

#define API FI_VERSION(1, FI_MAJOR_VERSION > 1 ? 22 : FI_MINOR_VERSION)
#define CHECK(call) check((long)(call), #call)
#define POST(call)                                                                                 \
	for (pending++; CHECK(call) == -FI_EAGAIN;)                                                \
	progress(0)
#define CONTEXT contexts[posts++ % 8192]
#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_ep *ep;
static struct fid_cq *cq;
static struct fid_mr *mr;
static struct {
	uint64_t address, key;
	char name[256];
} ranks[RANKS];
static char buffer[BUFFER_BYTES] __attribute__((aligned(4096)));
static __attribute__((unused)) void *desc, *contexts[8192][8];
static int rank, links[RANKS], cq_fd;
static __attribute__((unused)) long pending, posts;

static long check(long ret, const char *call)
{
	if (ret >= 0 || ret == -FI_EAGAIN)
		return ret;
	fprintf(stderr, "rank %d: %s: %s\n", rank, call, fi_strerror((int)-ret));
	exit(1);
}

static double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void progress(int may_sleep)
{
	struct fi_cq_tagged_entry entries[16];
	struct fi_cq_err_entry error[4] = {{0}};
	struct fid *fids[] = {&cq->fid};
	ssize_t completions = fi_cq_read(cq, entries, 16);

	if (completions == -FI_EAVAIL && fi_cq_readerr(cq, error, 0) > 0)
		check(-error->err, "a completion");
	if (CHECK(completions) > 0)
		pending -= completions;
	else if (may_sleep && !fi_trywait(fabric, fids, 1))
		poll(&(struct pollfd){cq_fd, POLLIN, 0}, 1, 100);
}

static void wait_for_all(void)
{
	while (pending > 0)
		progress(SLEEPS);
}

static void take(int fd, void *data, size_t size)
{
	while (ep && !poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0))
		progress(0);
	if (recv(fd, data, size, MSG_WAITALL) != (ssize_t)size)
		check(-FI_ECONNRESET, "another rank");
}

/* Gives every rank all ranks' items, over TCP. It is a barrier too. */
static void share(void *items, size_t size)
{
	if (rank) {
		send(links[0], (char *)items + rank * size, size, MSG_NOSIGNAL);
		take(links[0], items, RANKS * size);
	}
	for (int r = 1; !rank && r < RANKS; r++)
		take(links[r], (char *)items + r * size, size);
	for (int r = 1; !rank && r < RANKS; r++)
		send(links[r], items, RANKS * size, MSG_NOSIGNAL);
}

static void open_fabric(enum fi_ep_type type, const char *node, const char *port, uint64_t flags)
{
	struct fi_cq_attr attr = {.size = 4096,
				  .format =
					  CAPS & FI_TAGGED ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_MSG,
				  .wait_obj = SLEEPS ? FI_WAIT_FD : FI_WAIT_NONE};
	struct fi_info *hints = fi_allocinfo();

	hints->fabric_attr->prov_name = strdup(PROVIDER);
	hints->ep_attr->type = type;
	hints->caps = CAPS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	/* More hints. */
#ifndef FI_MR_LOCAL
	hints->mode = FI_CONTEXT | FI_LOCAL_MR;
#else
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
#endif
	CHECK(fi_getinfo(API, node, port, flags, hints, &info));
	CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
	CHECK(fi_domain(fabric, info, &domain, NULL));
	CHECK(fi_cq_open(domain, &attr, &cq, NULL));
	CHECK(SLEEPS ? fi_control(&cq->fid, FI_GETWAIT, &cq_fd) : 0);
	CHECK(fi_mr_reg(domain, buffer, sizeof(buffer), ACCESS, 0, 1, 0, &mr, 0));
	desc = fi_mr_desc(mr);
	ranks[rank].key = fi_mr_key(mr);
	if (info->domain_attr->mr_mode & 0x11) /* BASIC or VIRT_ADDR */
		ranks[rank].address = (uintptr_t)buffer;
}

static void run(const char *own_host, const char *server_host);

static void become(int listener, struct sockaddr_in server, const char *host)
{
	socklen_t size = sizeof(server);
	int fd, r;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	alarm(TIMEOUT_SECONDS);
	for (int others = 1; !rank && others < RANKS; others++) {
		take(fd = accept(listener, NULL, NULL), &r, sizeof(r));
		links[(unsigned)r % RANKS] = fd;
	}
	if (rank) {
		links[0] = socket(AF_INET, SOCK_STREAM, 0);
		if (connect(links[0], (struct sockaddr *)&server, size))
			check(-FI_ECONNREFUSED, "the server");
		send(links[0], &rank, sizeof(rank), MSG_NOSIGNAL);
	}
	getsockname(links[!rank], (struct sockaddr *)&server, &size);
	run(USES_IP ? strdup(inet_ntoa(server.sin_addr)) : NULL, host);
	exit(0);
}

int main(int argc, char **argv)
{
	const char *role = argc > 2 ? argv[1] : "both";
	const char *host = argc > 2 ? argv[2] : "127.0.0.1";
	const long port = argc > 3 ? strtol(argv[3], NULL, 10) : 47592;
	struct sockaddr_in at = {.sin_family = AF_INET};
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1, status = 0;
	socklen_t size = sizeof(at);

	at.sin_port = htons(*role == 'b' ? 0 : (uint16_t)port);
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	CHECK(inet_pton(AF_INET, host, &at.sin_addr) == 1 ? 0 : -FI_EINVAL);
	if (*role != 'c' &&
	    (bind(listener, (struct sockaddr *)&at, size) || listen(listener, RANKS) ||
	     getsockname(listener, (struct sockaddr *)&at, &size)))
		check(-FI_EADDRNOTAVAIL, host);
	for (rank = *role == 'c'; rank < (*role == 's' ? 1 : RANKS); rank++)
		if (!fork())
			become(listener, at, host);
	while (!status && wait(&status) > 0)
		if (WIFSIGNALED(status))
			fprintf(stderr, "a rank %s\n",
				WTERMSIG(status) == SIGALRM ? "hung" : "crashed");
	return status != 0;
}
