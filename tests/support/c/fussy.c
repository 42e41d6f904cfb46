/*
 * Preloaded, this adds the provider "fussy": tcp;ofi_rxm on loopback, with the
 * demands of the vendors' providers. It needs FI_CONTEXT2, FI_MR_ENDPOINT and
 * FI_MR_RAW, has long names, and takes no IP address. A breach of these ends
 * the process. Four variables add more:
 *
 * FUSSY_CHATTY      fi_getinfo() logs on stdout, as UCX does
 * FUSSY_DEAF        a CQ's descriptor never becomes readable, as on psm3
 * FUSSY_DEEPEST     fi_endpoint() refuses deeper queues, as on mlx5
 * FUSSY_LATE_WRITES a write's last byte lands after later sends, as on efa
 */
#include <dlfcn.h>
#include <netinet/in.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>

#define NAME "fussy"
#define REAL_NAME "tcp;ofi_rxm"
#define MR_DEMANDS (FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_RAW)
#define LATENESS_NS 30000000

/* In both, what matters comes last, so that a shortened copy is of no use. */
struct long_name {
	char padding[2000];
	struct sockaddr_in real;
};

struct long_key {
	char padding[200];
	uint64_t real;
};

struct region {
	struct fid_mr ours;
	struct fid_mr *real;
	struct fid *endpoint;
	LIST_ENTRY(region) link;
};

static bool has_had_endpoint;
static LIST_HEAD(, region) enabled_regions;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

static struct fi_ops_fabric real_fabric, our_fabric;
static struct fi_ops_domain real_domain, our_domain;
static struct fi_ops real_domain_fid, our_domain_fid;
static struct fi_ops real_ep_fid, our_ep_fid;
static struct fi_ops real_cq_fid, our_cq_fid;
static struct fi_ops_cq real_cq, our_cq;
static struct fi_ops_mr real_mr, our_mr;
static struct fi_ops_av real_av, our_av;
static struct fi_ops_cm real_cm, our_cm;
static struct fi_ops_msg real_msg, our_msg;
static struct fi_ops_tagged real_tagged, our_tagged;
static struct fi_ops_rma real_rma, our_rma;

static struct {
	struct fid_ep *ep;
	fi_addr_t to;
	uint64_t address, key;
	long due_ns;
	char byte;
} straggler;

/* Puts a copy of a table of operations in its place. */
#define TAKE_OVER(table, real, ours)                                           \
	((ours) = (real) = *(table), (table) = &(ours))

static void demand(bool is_so, const char *what)
{
	if (is_so)
		return;
	fprintf(stderr, NAME ": %s\n", what);
	abort();
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void rename_provider(struct fi_fabric_attr *attr, const char *name)
{
	free(attr->prov_name);
	attr->prov_name = strdup(name);
}

static struct fi_info *as_real(const struct fi_info *info)
{
	struct fi_info *real = fi_dupinfo(info);

	rename_provider(real->fabric_attr, REAL_NAME);
	real->addr_format = FI_SOCKADDR_IN;
	real->domain_attr->mr_mode &= ~MR_DEMANDS;
	return real;
}

/* With no descriptor, any region of the endpoint counts. */
static bool is_enabled_on(const struct fid *endpoint, const void *desc)
{
	const struct region *region;

	pthread_mutex_lock(&regions_lock);
	for (region = LIST_FIRST(&enabled_regions); region;
	     region = LIST_NEXT(region, link))
		if (region->endpoint == endpoint &&
		    (!desc || region->ours.mem_desc == desc))
			break;
	pthread_mutex_unlock(&regions_lock);
	return region;
}

static void *begin_post(const struct fid_ep *ep, void *desc, void *context)
{
	demand(desc && is_enabled_on(&ep->fid, desc),
	       "a buffer's region is not enabled on this endpoint");
	if (context)
		memset(context, 0x5a, sizeof(struct fi_context2));
	return desc;
}

static ssize_t fussy_send(struct fid_ep *ep, const void *buf, size_t len,
			  void *desc, fi_addr_t to, void *context)
{
	return real_msg.send(ep, buf, len, begin_post(ep, desc, context), to,
			     context);
}

static ssize_t fussy_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			  fi_addr_t from, void *context)
{
	return real_msg.recv(ep, buf, len, begin_post(ep, desc, context), from,
			     context);
}

static ssize_t fussy_tsend(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t to, uint64_t tag,
			   void *context)
{
	return real_tagged.send(ep, buf, len, begin_post(ep, desc, context), to,
				tag, context);
}

static ssize_t fussy_write(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t to, uint64_t address,
			   uint64_t key, void *context)
{
	if (getenv("FUSSY_LATE_WRITES") && len > 1) {
		len--;
		straggler = (__typeof__(straggler)){ep,
						    to,
						    address + len,
						    key,
						    now_ns() + LATENESS_NS,
						    ((const char *)buf)[len]};
	}
	return real_rma.write(ep, buf, len, begin_post(ep, desc, context), to,
			      address, key, context);
}

static ssize_t fussy_cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	if (straggler.ep && now_ns() > straggler.due_ns &&
	    !real_rma.inject(straggler.ep, &straggler.byte, 1, straggler.to,
			     straggler.address, straggler.key))
		straggler.ep = NULL;
	return real_cq.read(cq, buf, count);
}

static int fussy_getname(fid_t fid, void *address, size_t *length)
{
	const bool fits = *length >= sizeof(struct long_name);
	size_t real_length = sizeof(struct sockaddr_in);

	*length = sizeof(struct long_name);
	if (!fits)
		return -FI_ETOOSMALL;
	memset(address, 0, *length);
	return real_cm.getname(fid, &((struct long_name *)address)->real,
			       &real_length);
}

static int fussy_insert(struct fid_av *av, const void *names, size_t count,
			fi_addr_t *addresses, uint64_t flags, void *context)
{
	const struct long_name *name = names;
	int inserted = 0;

	for (size_t i = 0; i < count; i++)
		inserted += real_av.insert(av, &name[i].real, 1, &addresses[i],
					   flags, context) == 1;
	return inserted;
}

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	int ret = fi_close(&region->real->fid);

	demand(region->ours.mem_desc || !has_had_endpoint,
	       "a region was never enabled");
	pthread_mutex_lock(&regions_lock);
	if (region->ours.mem_desc)
		LIST_REMOVE(region, link);
	pthread_mutex_unlock(&regions_lock);
	free(region);
	return ret;
}

static int region_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
	struct region *region = (struct region *)fid;

	demand(!region->endpoint && to->fclass == FI_CLASS_EP && !flags,
	       "a region binds once, to an endpoint");
	region->endpoint = to;
	return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;
	const struct long_key key = {.real = fi_mr_key(region->real)};
	struct fi_mr_raw_attr *attr = argument;

	if (command == FI_ENABLE) {
		demand(region->endpoint, "a region was enabled unbound");
		region->ours.mem_desc = fi_mr_desc(region->real);
		pthread_mutex_lock(&regions_lock);
		LIST_INSERT_HEAD(&enabled_regions, region, link);
		pthread_mutex_unlock(&regions_lock);
		return 0;
	}
	if (command != FI_GET_RAW_MR)
		return -FI_ENOSYS;
	demand(region->ours.mem_desc, "a key was read before fi_mr_enable");
	if (*attr->key_size < sizeof(key))
		return -FI_ETOOSMALL;
	*attr->key_size = sizeof(key);
	*attr->base_addr = 0;
	memcpy(attr->raw_key, &key, sizeof(key));
	return 0;
}

static int fussy_reg(struct fid *fid, const void *buf, size_t len,
		     uint64_t access, uint64_t offset, uint64_t key,
		     uint64_t flags, struct fid_mr **mr, void *context)
{
	static struct fi_ops ops = {.size = sizeof(ops),
				    .close = region_close,
				    .bind = region_bind,
				    .control = region_control};
	struct region *region = calloc(1, sizeof(*region));
	int ret = real_mr.reg(fid, buf, len, access, offset, key, flags,
			      &region->real, context);

	if (ret) {
		free(region);
		return ret;
	}
	region->ours = (struct fid_mr){
		{FI_CLASS_MR, context, &ops}, NULL, FI_KEY_NOTAVAIL};
	*mr = &region->ours;
	return 0;
}

static int domain_control(struct fid *fid, int command, void *argument)
{
	const struct fi_mr_map_raw *map = argument;
	struct long_key key;

	if (command == FI_UNMAP_KEY)
		return 0;
	if (command != FI_MAP_RAW_MR)
		return real_domain_fid.control(fid, command, argument);
	demand(map->key_size == sizeof(key), "a raw key was cut short");
	memcpy(&key, map->raw_key, sizeof(key));
	*map->key = key.real;
	return 0;
}

static int ep_close(struct fid *fid)
{
	straggler.ep = NULL;
	demand(!is_enabled_on(fid, NULL),
	       "an endpoint was closed before its regions");
	return real_ep_fid.close(fid);
}

static int fussy_endpoint(struct fid_domain *domain, struct fi_info *info,
			  struct fid_ep **ep, void *context)
{
	const char *deepest = getenv("FUSSY_DEEPEST");
	struct fi_info *real;
	int ret;

	if (deepest && info->tx_attr->size > strtoul(deepest, NULL, 10))
		return -FI_EINVAL;
	real = as_real(info);
	ret = real_domain.endpoint(domain, real, ep, context);
	fi_freeinfo(real);
	if (ret)
		return ret;
	has_had_endpoint = true;
	TAKE_OVER((*ep)->fid.ops, real_ep_fid, our_ep_fid)->close = ep_close;
	TAKE_OVER((*ep)->cm, real_cm, our_cm)->getname = fussy_getname;
	TAKE_OVER((*ep)->tagged, real_tagged, our_tagged)->send = fussy_tsend;
	TAKE_OVER((*ep)->rma, real_rma, our_rma)->write = fussy_write;
	TAKE_OVER((*ep)->msg, real_msg, our_msg)->send = fussy_send;
	our_msg.recv = fussy_recv;
	return 0;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	if (command != FI_GETWAIT || !getenv("FUSSY_DEAF"))
		return real_cq_fid.control(fid, command, argument);
	*(int *)argument = eventfd(0, EFD_CLOEXEC);
	return 0;
}

static int fussy_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
			 struct fid_cq **cq, void *context)
{
	int ret = real_domain.cq_open(domain, attr, cq, context);

	if (ret)
		return ret;
	TAKE_OVER((*cq)->fid.ops, real_cq_fid, our_cq_fid)->control =
		cq_control;
	TAKE_OVER((*cq)->ops, real_cq, our_cq)->read = fussy_cq_read;
	return 0;
}

static int fussy_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
			 struct fid_av **av, void *context)
{
	int ret = real_domain.av_open(domain, attr, av, context);

	if (!ret)
		TAKE_OVER((*av)->ops, real_av, our_av)->insert = fussy_insert;
	return ret;
}

static int fussy_domain(struct fid_fabric *fabric, struct fi_info *info,
			struct fid_domain **domain, void *context)
{
	struct fi_info *real = as_real(info);
	int ret = real_fabric.domain(fabric, real, domain, context);

	fi_freeinfo(real);
	if (ret)
		return ret;
	TAKE_OVER((*domain)->fid.ops, real_domain_fid, our_domain_fid)
		->control = domain_control;
	TAKE_OVER((*domain)->mr, real_mr, our_mr)->reg = fussy_reg;
	TAKE_OVER((*domain)->ops, real_domain, our_domain)->endpoint =
		fussy_endpoint;
	our_domain.cq_open = fussy_cq_open;
	our_domain.av_open = fussy_av_open;
	return 0;
}

static int deaf_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	(void)fabric, (void)fids, (void)count;
	return 0;
}

static bool is_ours(const struct fi_fabric_attr *attr)
{
	return attr && attr->prov_name && !strcmp(attr->prov_name, NAME);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	__typeof__(fi_fabric) *real = dlsym(RTLD_NEXT, "fi_fabric");
	struct fi_fabric_attr renamed = *attr;
	int ret;

	if (!is_ours(attr))
		return real(attr, fabric, context);
	renamed.prov_name = REAL_NAME;
	ret = real(&renamed, fabric, context);
	if (ret)
		return ret;
	TAKE_OVER((*fabric)->ops, real_fabric, our_fabric)->domain =
		fussy_domain;
	if (getenv("FUSSY_DEAF"))
		our_fabric.trywait = deaf_trywait;
	return 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service,
	       uint64_t flags, const struct fi_info *hints,
	       struct fi_info **info)
{
	__typeof__(fi_getinfo) *real = dlsym(RTLD_NEXT, "fi_getinfo");
	struct fi_info *asked;
	int ret;

	if (!hints || !is_ours(hints->fabric_attr))
		return real(version, node, service, flags, hints, info);
	if (getenv("FUSSY_CHATTY"))
		puts("fussy: looking for a device");
	if (node || hints->ep_attr->type == FI_EP_MSG ||
	    !(hints->mode & FI_CONTEXT2) ||
	    (hints->domain_attr->mr_mode & MR_DEMANDS) != MR_DEMANDS)
		return -FI_ENODATA;
	asked = as_real(hints);
	ret = real(version, "127.0.0.1", NULL, FI_SOURCE, asked, info);
	fi_freeinfo(asked);
	for (struct fi_info *one = ret ? NULL : *info; one; one = one->next) {
		rename_provider(one->fabric_attr, NAME);
		one->addr_format = FI_ADDR_EFA;
		one->mode |= FI_CONTEXT2;
		one->rx_attr->msg_order &= ~FI_ORDER_SAW;
		one->domain_attr->mr_mode |= MR_DEMANDS;
	}
	return ret;
}
