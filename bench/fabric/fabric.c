#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/library.h"
#include "fabric/diagnose.h"
#include "fabric/fabric.h"
#include "support/outcome.h"
#include "support/startup.h"

#define EQ_SIZE 64

int fabric_choose_api(const char *text, uint32_t *api)
{
	uint32_t newest = (uint32_t)min_u64(COMPAT_HEADER_API, fi_version());
	unsigned long major, minor = 0;
	char *rest;

	*api = newest;
	if (!text)
		return 0;
	major = strtoul(text, &rest, 10);
	if (rest[0] == '.' && isdigit((unsigned char)rest[1]))
		minor = strtoul(rest + 1, &rest, 10);
	*api = (uint32_t)FI_VERSION(major, minor);
	if (*rest || *api < COMPAT_OLDEST_API)
		return bad_usage("--api \"%s\" is not a version from 1.4 up",
				 text);
	if (*api > newest)
		return unsupported(0, "API %s is newer than this build's %u.%u",
				   text, FI_MAJOR(newest), FI_MINOR(newest));
	return 0;
}

struct fi_info *fabric_make_hints(const struct options *o, uint32_t api,
				  const struct fabric_request *request)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return NULL;
	hints->caps = request->caps;
	hints->mode = compat_usual_modes(api);
	hints->domain_attr->mr_mode = (int)compat_usual_mr_modes(api);
	hints->ep_attr->type =
		o->endpoint_type == ENDPOINT_RDM ? FI_EP_RDM : FI_EP_MSG;
	hints->fabric_attr->prov_name = strdup(o->provider);
	hints->domain_attr->threading =
		request->thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	/* The message that ends a phase must not overtake the payloads. */
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	if (request->needs_cq_data)
		hints->domain_attr->cq_data_size = sizeof(uint32_t);
	if (request->signals_by_default)
		hints->tx_attr->op_flags = FI_COMPLETION;
	return hints;
}

/* An application's hints cannot take away what the cell and we depend on. */
static void restore_needs(struct fi_info *hints, const struct fi_info *ours)
{
	hints->caps |= ours->caps;
	hints->tx_attr->caps = hints->rx_attr->caps = 0;
	hints->mode &= ours->mode | COMPAT_LOCAL_MR;
	hints->domain_attr->mr_mode &= COMPAT_MR_BITS | COMPAT_OLD_MR_MODES;
	hints->ep_attr->type = ours->ep_attr->type;
	hints->tx_attr->op_flags |= ours->tx_attr->op_flags;
	hints->rx_attr->op_flags &= ~(uint64_t)FI_MULTI_RECV;
	hints->tx_attr->msg_order |= ours->tx_attr->msg_order;
	hints->rx_attr->msg_order |= ours->rx_attr->msg_order;
	hints->domain_attr->cq_data_size =
		max_u64(hints->domain_attr->cq_data_size,
			ours->domain_attr->cq_data_size);
	if (ours->domain_attr->threading == FI_THREAD_SAFE)
		hints->domain_attr->threading = FI_THREAD_SAFE;
}

static int add_users_hints(struct fi_info *hints, const struct options *o)
{
	struct fi_info *ours;
	int ret = 0;

	if (!o->hints.count)
		return 0;
	if (!(ours = fi_dupinfo(hints)))
		return fail(-FI_ENOMEM, "fi_dupinfo");
	for (unsigned i = 0; !ret && i < o->hints.count; i++)
		ret = hint_assign(hints, o->hints.items[i]);
	restore_needs(hints, ours);
	fi_freeinfo(ours);
	return ret;
}

static int explain_refusal(const struct fabric *f, const struct options *o,
			   const struct fi_info *hints, const char *source)
{
	struct query query = {f->api, source, NULL, source ? FI_SOURCE : 0,
			      hints};
	struct diagnosis d;
	char cure[512];

	diagnose(&query, &d);
	if (!d.has_cure || diagnosis_blames_provider(&d))
		return unsupported(0,
				   "libfabric %s has no provider %s, or it "
				   "found no device to use",
				   library_release(), o->provider);
	if (!d.edits[0].field)
		return unsupported(0,
				   "provider %s cannot use the address %s; "
				   "choose another with --address",
				   o->provider, source);
	diagnosis_format_cure(&d, cure, sizeof(cure));
	return unsupported(0,
			   "provider %s has no %s endpoint with what this cell "
			   "needs; one would have to %s",
			   o->provider,
			   o->endpoint_type == ENDPOINT_RDM ? "rdm" : "msg",
			   cure);
}

static bool is_deep_enough(const struct fi_info *info, size_t depth)
{
	return info->tx_attr->size >= depth && info->rx_attr->size >= depth;
}

/* The provider's own queue sizes stand unless the cell needs more. */
static int deepen(struct fabric *f, struct fi_info *hints, const char *source,
		  size_t depth)
{
	struct fi_info *deeper;

	if (is_deep_enough(f->info, depth))
		return 0;
	hints->tx_attr->size = depth;
	hints->rx_attr->size = depth;
	if (!fi_getinfo(f->api, source, NULL, source ? FI_SOURCE : 0, hints,
			&deeper)) {
		fi_freeinfo(f->info);
		f->info = deeper;
	}
	if (is_deep_enough(f->info, depth))
		return 0;
	return unsupported(
		0, "this cell needs queues of %zu, but the provider's hold %zu",
		depth,
		(size_t)min_u64(f->info->tx_attr->size,
				f->info->rx_attr->size));
}

/* Some providers have addresses of their own, and find no device for an IP. */
static bool is_addressed_by_ip(const char *provider)
{
	static const char *const others[] = {"shm", "sm2", "efa",
					     "cxi", "opx", "lnx"};

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (!strcmp(provider, others[i]))
			return false;
	return true;
}

static int find_provider(struct fabric *f, const struct options *o,
			 const struct fabric_request *request)
{
	struct fi_info *hints = fabric_make_hints(o, f->api, request);
	const char *source =
		is_addressed_by_ip(o->provider) ? request->source : NULL;
	int ret;

	if (!hints)
		return fail(-FI_ENOMEM, "fi_allocinfo");
	if (add_users_hints(hints, o)) {
		fi_freeinfo(hints);
		return -1;
	}
	ret = fi_getinfo(f->api, source, NULL, source ? FI_SOURCE : 0, hints,
			 &f->info);
	if (ret == -FI_ENODATA)
		ret = explain_refusal(f, o, hints, source);
	else if (ret)
		ret = fail(ret, "fi_getinfo");
	else
		ret = deepen(f, hints, source, request->queue_depth);
	fi_freeinfo(hints);
	return ret;
}

static int check_limits(const struct fi_info *info, const struct options *o)
{
	if (o->size > info->ep_attr->max_msg_size)
		return unsupported(
			0, "the provider's largest message is %zu bytes",
			info->ep_attr->max_msg_size);
	if (o->inject && o->size > info->tx_attr->inject_size)
		return unsupported(0, "fi_inject takes at most %zu bytes here",
				   info->tx_attr->inject_size);
	if (o->endpoint_type == ENDPOINT_MSG && o->directed)
		return unsupported(0, "directed receives need rdm endpoints");
	if (o->endpoint_type == ENDPOINT_RDM && o->eq != EQ_OFF)
		return unsupported(0, "an rdm endpoint has no connection "
				      "events; use --eq off");
	return 0;
}

static int open_eq(struct fabric *f, const struct options *o,
		   enum fi_wait_obj wait_obj)
{
	struct fi_eq_attr attr = {.size = EQ_SIZE, .wait_obj = wait_obj};
	int ret;

	if (o->endpoint_type == ENDPOINT_RDM)
		return 0;
	ret = fi_eq_open(f->fabric, &attr, &f->eq, NULL);
	return ret ? fail(ret, "fi_eq_open") : 0;
}

int fabric_open(struct fabric *f, const struct options *o,
		const struct fabric_request *request)
{
	int ret;

	if (fabric_choose_api(o->api, &f->api) ||
	    find_provider(f, o, request) || check_limits(f->info, o))
		return -1;
	startup_lap(STARTUP_GETINFO);
	ret = fi_fabric(f->info->fabric_attr, &f->fabric, NULL);
	if (ret)
		return fail(ret, "fi_fabric");
	ret = open_eq(f, o, o->eq == EQ_EPOLL ? FI_WAIT_FD : FI_WAIT_NONE);
	startup_lap(STARTUP_OPEN);
	return ret;
}

int fabric_branch(struct fabric *branch, const struct fabric *f,
		  const struct options *o)
{
	*branch = (struct fabric){.api = f->api,
				  .info = f->info,
				  .fabric = f->fabric,
				  .is_branch = true};
	return open_eq(branch, o, FI_WAIT_NONE);
}

int fabric_open_domain(struct fabric *f, struct fi_info *info, size_t addresses)
{
	struct fi_av_attr av_attr = {.type = info->domain_attr->av_type,
				     .count = addresses};
	int ret = fi_domain(f->fabric, info, &f->domain, NULL);

	if (ret)
		return fail(ret, "fi_domain");
	if (f->eq)
		return 0;
	if (av_attr.type == FI_AV_UNSPEC)
		av_attr.type = FI_AV_TABLE;
	ret = fi_av_open(f->domain, &av_attr, &f->av, NULL);
	return ret ? fail(ret, "fi_av_open") : 0;
}

void fabric_close(struct fabric *f)
{
	close_if_open(f->av);
	close_if_open(f->domain);
	close_if_open(f->eq);
	if (f->is_branch)
		return;
	close_if_open(f->fabric);
	fi_freeinfo(f->info);
}

void fabric_write_info(const struct fabric *f, struct json *j)
{
	const struct fi_info *info = f->info;
	char api[32];

	if (!info)
		return;
	snprintf(api, sizeof(api), "%u.%u", FI_MAJOR(f->api), FI_MINOR(f->api));
	json_open_object(j, "info");
	json_string(j, "api", api);
	json_string(j, "provider", info->fabric_attr->prov_name);
	json_string(j, "domain", info->domain_attr->name);
	json_string(j, "threading",
		    fi_tostr(&info->domain_attr->threading, FI_TYPE_THREADING));
	json_string(
		j, "data_progress",
		fi_tostr(&info->domain_attr->data_progress, FI_TYPE_PROGRESS));
	json_u64(j, "tx_size", info->tx_attr->size);
	json_u64(j, "rx_size", info->rx_attr->size);
	json_u64(j, "inject_size", info->tx_attr->inject_size);
	json_u64(j, "iov_limit", info->tx_attr->iov_limit);
	json_close_object(j);
}
