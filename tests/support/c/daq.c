/*
 * A program as a user might write it: one connection, epoll, no flow control.
 *
 *	daq sink|source PROVIDER ADDRESS PORT proper|naive
 *
 * The sink keeps few receives posted, and pauses now and then. The source
 * sleeps once, sends for a while, and prints its rate. A naive loop never calls
 * fi_trywait().
 */
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define RECEIVES 4
#define WINDOW 16
#define MESSAGES 300
#define SECONDS 0.5

static struct fid_fabric *fabric;
static struct fid_eq *eq;
static struct fid_cq *cq;
static struct fid_ep *ep;
static struct fid_mr *mr;
static char buffer[128];
static int epoll_fd;
static bool is_naive;

#define MUST(call) must(call, #call)

static void must(ssize_t ret, const char *call)
{
	if (ret >= 0)
		return;
	fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-ret));
	exit(1);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static struct fi_info *next_event(void)
{
	struct fi_eq_cm_entry entry = {0};
	uint32_t event;

	MUST(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0));
	return entry.info;
}

static void open_endpoint(struct fi_info *info)
{
	struct fi_cq_attr attr = {.size = 256, .wait_obj = FI_WAIT_FD};
	struct epoll_event event = {.events = EPOLLIN};
	struct fid_domain *domain;
	int fd;

	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_mr_reg(domain, buffer, sizeof(buffer), FI_SEND | FI_RECV, 0, 0,
		       0, &mr, NULL));
	MUST(fi_cq_open(domain, &attr, &cq, NULL));
	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_ep_bind(ep, &eq->fid, 0));
	MUST(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
	MUST(fi_enable(ep));
	MUST(fi_control(&cq->fid, FI_GETWAIT, &fd));
	epoll_fd = epoll_create1(0);
	MUST(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

static bool try_to_sleep(int timeout_ms)
{
	struct fid *queue = &cq->fid;
	struct epoll_event event;

	if (!is_naive && fi_trywait(fabric, &queue, 1))
		return false;
	epoll_wait(epoll_fd, &event, 1, timeout_ms);
	return true;
}

static bool complete_one(void)
{
	struct fi_cq_err_entry entry;
	ssize_t ret;

	while ((ret = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
		try_to_sleep(is_naive ? 1 : 100);
	return ret == 1;
}

static ssize_t receive(void)
{
	return fi_recv(ep, buffer, sizeof(buffer), fi_mr_desc(mr), 0, NULL);
}

static void sink(struct fi_info *info)
{
	struct fid_pep *pep;

	MUST(fi_passive_ep(fabric, info, &pep, NULL));
	MUST(fi_pep_bind(pep, &eq->fid, 0));
	MUST(fi_listen(pep));
	open_endpoint(next_event());
	for (int i = 0; i < RECEIVES; i++)
		MUST(receive());
	MUST(fi_accept(ep, NULL, 0));
	next_event();
	for (int count = 1; complete_one() && !receive(); count++)
		if (count % 50 == 0)
			usleep(2000);
	pause();
}

static void source(struct fi_info *info)
{
	int sent = 0, done = 0;
	double began;

	open_endpoint(info);
	MUST(fi_connect(ep, info->dest_addr, NULL, 0));
	next_event();
	/* In traffic, scheduling decides whether a CQ is ever found empty. */
	while (!try_to_sleep(1))
		fi_cq_read(cq, NULL, 0);
	began = now();
	for (; done < MESSAGES && now() < began + SECONDS; done++) {
		for (; sent < done + WINDOW && sent < MESSAGES; sent++)
			MUST(fi_send(ep, buffer, sizeof(buffer), fi_mr_desc(mr),
				     0, NULL));
		MUST(complete_one() ? 0 : -FI_EIO);
	}
	printf("rate %.1f messages/s\n", done / (now() - began));
}

int main(int argc, char **argv)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fi_info *hints = fi_allocinfo(), *info;
	bool is_sink;

	if (argc != 6)
		return 2;
	is_sink = !strcmp(argv[1], "sink");
	is_naive = !strcmp(argv[5], "naive");
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = argv[2];
	MUST(fi_getinfo(FI_VERSION(1, 5), argv[3], argv[4],
			is_sink ? FI_SOURCE : 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_eq_open(fabric, &attr, &eq, NULL));
	(is_sink ? sink : source)(info);
	return 0;
}
