#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/library.h"
#include "fabric/address.h"
#include "fabric/diagnose.h"
#include "fabric/provider.h"
#include "support/outcome.h"

/* lnx offers its links' queues, but its fi_endpoint() refuses deeper ones. */
#define LNX_MOST_RECEIVES 1024

int provider_choose_api(const char *text, uint32_t *api)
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

struct fi_info *provider_make_hints(const struct options *o, uint32_t api,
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
	if (o->is_manual)
		hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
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
	hints->domain_attr->mr_mode &= COMPAT_ALL_MR_BITS | COMPAT_OLD_MR_MODES;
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

/* The name is compared, since 2.x has one such format more than old headers. */
bool provider_has_ip_addresses(const struct fi_info *info)
{
	return info->addr_format == FI_FORMAT_UNSPEC ||
	       strstr(fi_tostr(&info->addr_format, FI_TYPE_ADDR_FORMAT),
		      "SOCKADDR");
}

static int ask(uint32_t api, const char *source, const struct fi_info *hints,
	       struct fi_info **answers)
{
	/* Releases before 1.6 take hints that are not const. */
	int ret = fi_getinfo(api, source, NULL, source ? FI_SOURCE : 0,
			     (struct fi_info *)hints, answers);

	if (ret || !*answers) {
		*answers = NULL;
		return ret ?: -FI_ENODATA;
	}
	for (struct fi_info *one = *answers; one; one = one->next)
		if (!strcmp(one->fabric_attr->prov_name, "lnx"))
			one->rx_attr->size =
				min_u64(one->rx_attr->size, LNX_MOST_RECEIVES);
	return 0;
}

/* shm would take any address as the name of its one region. */
static bool is_source_for(const struct fi_info *info, const struct options *o)
{
	return provider_has_ip_addresses(info) ||
	       (o->address && !address_is_for_ip(o->address) &&
		!compat_names_are_strings(info));
}

/* A provider with addresses of its own may refuse an IP, or misread it. */
static int ask_with_fitting_source(struct query *q, const struct options *o,
				   struct fi_info **answers)
{
	int ret = ask(q->api, q->node, q->hints, answers);
	struct fi_info *unbound;

	if (!q->node || (!ret && is_source_for(*answers, o)) ||
	    ask(q->api, NULL, q->hints, &unbound))
		return ret;
	if (is_source_for(unbound, o)) {
		fi_freeinfo(unbound);
		return ret;
	}
	fi_freeinfo(*answers);
	*answers = unbound;
	q->node = NULL;
	return 0;
}

/*
 * The rarer registration modes are offered only after a refusal, since a
 * provider may adopt a mode that it is offered and does not need.
 */
int provider_ask(struct query *q, struct fi_info *hints,
		 const struct options *o, struct fi_info **answers)
{
	const int usual = (int)compat_usual_mr_modes(q->api);
	int ret = ask_with_fitting_source(q, o, answers);

	if (!ret || !usual || (int)hints->domain_attr->mr_mode != usual)
		return ret;
	hints->domain_attr->mr_mode = COMPAT_ALL_MR_BITS;
	return ask_with_fitting_source(q, o, answers) ? ret : 0;
}

static int explain_refusal(const struct query *q, const struct options *o,
			   int error)
{
	const struct query unbound = {.api = q->api, .hints = q->hints};
	struct diagnosis d;
	char cure[512];

	diagnose(&unbound, &d);
	if (!d.error && !d.lost_caps)
		return unsupported(0,
				   "provider %s cannot use the address %s; "
				   "choose another with --address",
				   o->provider, q->node);
	if (error != -FI_ENODATA)
		return fail(error, "fi_getinfo");
	if (!d.has_cure || diagnosis_blames_provider(&d))
		return unsupported(0,
				   "libfabric %s has no provider %s, or it "
				   "found no device to use%s",
				   library_release(), o->provider,
				   strcmp(o->provider, "lnx") != 0
					   ? ""
					   : "; lnx needs FI_LNX_PROV_LINKS");
	diagnosis_format_cure(&d, cure, sizeof(cure));
	return unsupported(0,
			   "provider %s has no %s endpoint with what this cell "
			   "needs; one would have to %s",
			   o->provider,
			   o->endpoint_type == ENDPOINT_RDM ? "rdm" : "msg",
			   cure);
}

/* efa calls the domains of rdmap0s6 "rdmap0s6-rdm" and "rdmap0s6-dgrm". */
static bool is_on_device(const struct fi_info *info, const char *device)
{
	const char *domain = info->domain_attr->name ?: "";
	const size_t length = strlen(device);

	return !strncmp(domain, device, length) &&
	       !isalnum((unsigned char)domain[length]) && domain[length] != '_';
}

/* Takes the answers. Where an IP has not chosen the device, --device does. */
static int choose(struct provider_choice *c, struct fi_info *answers,
		  const char *device)
{
	struct fi_info *info =
		provider_has_ip_addresses(answers) ? NULL : answers;

	while (info && !(device && is_on_device(info, device)))
		info = info->next;
	fi_freeinfo(c->info);
	c->info = answers;
	if (!info || info == answers)
		return 0;
	c->info = fi_dupinfo(info);
	fi_freeinfo(answers);
	return c->info ? 0 : fail(-FI_ENOMEM, "fi_dupinfo");
}

static bool is_deep_enough(const struct fi_info *info, size_t depth)
{
	return info->tx_attr->size >= depth && info->rx_attr->size >= depth;
}

/* A send that is too large to inject may stay queued until it is matched. */
static size_t needed_depth(const struct fi_info *info, const struct options *o,
			   const struct fabric_request *request)
{
	if (o->size <= info->tx_attr->inject_size)
		return request->queue_depth;
	return max_u64(request->queue_depth, request->early_sends);
}

bool provider_is_deep_enough(const struct fi_info *info,
			     const struct options *o,
			     const struct fabric_request *request)
{
	return is_deep_enough(info, needed_depth(info, o, request));
}

/* The provider's own queue sizes stand unless the cell needs more. */
static int deepen(struct provider_choice *c, const struct query *q,
		  struct fi_info *hints, const struct options *o, size_t depth)
{
	struct fi_info *deeper;

	if (is_deep_enough(c->info, depth))
		return 0;
	hints->tx_attr->size = depth;
	hints->rx_attr->size = depth;
	if (!ask(q->api, q->node, hints, &deeper) &&
	    choose(c, deeper, o->device))
		return -1;
	c->deepened_to = depth;
	if (is_deep_enough(c->info, depth))
		return 0;
	return unsupported(
		0, "this cell needs queues of %zu, but the provider's hold %zu",
		depth,
		(size_t)min_u64(c->info->tx_attr->size,
				c->info->rx_attr->size));
}

static int find_with(struct provider_choice *c, const struct options *o,
		     const struct fabric_request *request,
		     struct fi_info *hints)
{
	struct query q = {.api = c->api, .hints = hints};
	struct fi_info *answers;
	int ret;

	q.node = request->source[0] ? request->source : NULL;
	ret = provider_ask(&q, hints, o, &answers);
	if (ret)
		return explain_refusal(&q, o, ret);
	if (choose(c, answers, o->device))
		return -1;
	if (!q.node && provider_has_ip_addresses(c->info))
		return address_refuse_interface(o->address);
	return deepen(c, &q, hints, o, needed_depth(c->info, o, request));
}

int provider_find(struct provider_choice *c, const struct options *o,
		  const struct fabric_request *request)
{
	struct fi_info *hints;
	int ret;

	if (provider_choose_api(o->api, &c->api))
		return -1;
	hints = provider_make_hints(o, c->api, request);
	if (!hints)
		return fail(-FI_ENOMEM, "fi_allocinfo");
	ret = add_users_hints(hints, o) ? -1 : find_with(c, o, request, hints);
	fi_freeinfo(hints);
	return ret;
}
