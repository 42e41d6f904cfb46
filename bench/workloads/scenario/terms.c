#include <endian.h>

#include "support/outcome.h"
#include "workloads/scenario/atomics.h"
#include "workloads/scenario/fit.h"
#include "workloads/scenario/terms.h"

struct question {
	const struct options *options;
	const char *source;
	/* More capabilities must not bring another provider than this one's. */
	struct provider_choice plain;
};

static const uint64_t caps_of[TRAITS_IN_HINTS] = {
	[TRAIT_TAGGED] = FI_TAGGED, [TRAIT_RMA] = FI_RMA,
	[TRAIT_ATOMIC] = FI_ATOMIC, [TRAIT_DIRECTED] = FI_DIRECTED_RECV,
	[TRAIT_SOURCE] = FI_SOURCE, [TRAIT_MULTI_RECV] = FI_MULTI_RECV,
};

static struct fi_info *make_hints(const struct question *q, const bool *has)
{
	struct fabric_request request = {
		.caps = has[TRAIT_ONLY_TAGGED] ? 0 : FI_MSG,
		.thread_safe = has[TRAIT_SLEEPER],
		.needs_cq_data = has[TRAIT_CQ_DATA],
		.signals_by_default = true,
	};
	struct fi_info *hints;

	for (unsigned i = 0; i < TRAITS_IN_HINTS; i++)
		request.caps |= has[i] ? caps_of[i] : 0;
	if (!(hints = provider_make_hints(q->options, q->plain.api, &request)))
		return NULL;
	/* With this, a message may be sent before its receive is posted. */
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	if (!has[TRAIT_USUAL_PROGRESS])
		hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	if (!has[TRAIT_ORDER])
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	if (has[TRAIT_DEEP_QUEUES])
		hints->tx_attr->size = hints->rx_attr->size = DEEP_QUEUES;
	return hints;
}

static bool is_same_text(const char *one, const char *other)
{
	return !strcmp(one ?: "", other ?: "");
}

static bool is_usable(const struct fi_info *info, const struct fi_info *hints,
		      const struct fi_info *plain)
{
	const bool has_raw_keys = info->domain_attr->mr_mode & COMPAT_MR_RAW;

	return is_same_text(info->fabric_attr->prov_name,
			    plain->fabric_attr->prov_name) &&
	       is_same_text(info->domain_attr->name,
			    plain->domain_attr->name) &&
	       (info->caps & hints->caps) == hints->caps &&
	       !(has_raw_keys && (hints->caps & (FI_RMA | FI_ATOMIC)));
}

static struct fi_info *ask(const struct question *q, const bool *has)
{
	struct fi_info *hints = make_hints(q, has), *answers = NULL, *info;
	struct query query = {.api = q->plain.api,
			      .hints = hints,
			      .node = q->source[0] ? q->source : NULL};

	if (!hints || provider_ask(&query, hints, q->options, &answers))
		answers = NULL;
	for (info = answers; info; info = info->next)
		if (is_usable(info, hints, q->plain.info))
			break;
	info = info ? fi_dupinfo(info) : NULL;
	fi_freeinfo(answers);
	fi_freeinfo(hints);
	return info;
}

static void drop_meaningless(bool *has, bool is_rdm)
{
	static const enum trait of_rdm[] = {TRAIT_TAGGED, TRAIT_DIRECTED,
					    TRAIT_SOURCE, TRAIT_MULTI_RECV,
					    TRAIT_LATE_ADDRESSES};

	for (size_t i = 0; i < ARRAY_SIZE(of_rdm); i++)
		has[of_rdm[i]] &= is_rdm;
	has[TRAIT_ONLY_TAGGED] &= has[TRAIT_TAGGED];
	has[TRAIT_MULTI_RECV] &= !has[TRAIT_ONLY_TAGGED];
	has[TRAIT_LARGE_SLICES] &= has[TRAIT_MULTI_RECV];
	has[TRAIT_EARLY_GETOPT] &= has[TRAIT_MULTI_RECV];
}

/* Takes the traits one by one, and keeps each that the provider grants too. */
static struct fi_info *ask_for_less(const struct question *q, bool *has)
{
	bool granted[TRAITS_IN_HINTS] = {false};
	struct fi_info *info = ask(q, granted);

	for (unsigned i = 0; i < TRAITS_IN_HINTS; i++) {
		struct fi_info *more = NULL;

		granted[i] = has[i] &&
			     (i != TRAIT_ONLY_TAGGED || granted[TRAIT_TAGGED]);
		if (granted[i] && (more = ask(q, granted))) {
			fi_freeinfo(info);
			info = more;
		}
		has[i] = granted[i] = more;
	}
	return info;
}

int terms_ask(struct objects *o, const struct options *options,
	      const char *source)
{
	const struct fabric_request plain = {.caps = FI_MSG, .source = source};
	struct question q = {.options = options, .source = source};
	bool *has = o->program->parts.has;
	int ret = provider_find(&q.plain, options, &plain);

	drop_meaningless(has, o->is_rdm);
	if (!ret)
		o->fabric.info = ask(&q, has) ?: ask_for_less(&q, has);
	fi_freeinfo(q.plain.info);
	if (ret || o->fabric.info)
		return ret;
	return unsupported(0, "scenarios need FI_RM_ENABLED and manual "
			      "progress, which this provider lacks");
}

static uint32_t most_elements(struct fid_ep *ep, struct step *step)
{
	const enum fi_datatype datatype = (enum fi_datatype)step->datatype;
	const enum fi_op op = (enum fi_op)step->op;
	size_t count = 0;
	int ret;

	step->fetches |= op == FI_ATOMIC_READ || atomic_compares(op);
	if (!atomic_is_defined(datatype, op))
		return 0;
	if (atomic_compares(op))
		ret = fi_compare_atomicvalid(ep, datatype, op, &count);
	else if (step->fetches)
		ret = fi_fetch_atomicvalid(ep, datatype, op, &count);
	else
		ret = fi_atomicvalid(ep, datatype, op, &count);
	return ret ? 0 : (uint32_t)min_u64(count, MOST_ELEMENTS);
}

static struct limits own_limits(struct objects *o)
{
	const struct fi_info *info = o->fabric.info;
	struct program *p = o->program;
	struct limits limits = {
		.inject_size = min_u64(info->tx_attr->inject_size, UINT32_MAX),
		.largest_message =
			min_u64(info->ep_attr->max_msg_size, UINT32_MAX),
		.depth = max_u64(
			2, min_u64(info->tx_attr->size, info->rx_attr->size)),
		.send_iovs = max_u64(1, info->tx_attr->iov_limit),
		.receive_iovs = max_u64(1, info->rx_attr->iov_limit),
		.is_rdm = o->is_rdm,
		/* In this mode a write with data would use up a receive. */
		.has_rma_data = !(info->mode & FI_RX_CQ_DATA),
	};

	for (unsigned i = 0; i < p->step_count; i++)
		if (p->steps[i].kind == STEP_ATOMIC &&
		    program_has(p, TRAIT_ATOMIC))
			limits.elements[p->steps[i].number] = most_elements(
				objects_ep(o, !o->rank), &p->steps[i]);
	return limits;
}

int terms_agree(struct objects *o)
{
	union terms {
		struct {
			struct limits limits;
			uint32_t has[TRAITS];
		};
		uint32_t words[sizeof(struct limits) / 4 + TRAITS];
	} least = {.limits = own_limits(o)}, all[SCENARIO_RANKS];
	struct program *p = o->program;

	for (unsigned i = 0; i < TRAITS; i++)
		least.has[i] = p->parts.has[i];
	for (size_t i = 0; i < ARRAY_SIZE(least.words); i++)
		all[o->rank].words[i] = htole32(least.words[i]);
	if (control_all_gather(o->control, CONTROL_WORKLOAD, all, sizeof(least),
			       NULL))
		return -1;
	for (unsigned rank = 0; rank < p->ranks; rank++)
		for (size_t i = 0; i < ARRAY_SIZE(least.words); i++)
			least.words[i] = (uint32_t)min_u64(
				least.words[i], le32toh(all[rank].words[i]));
	for (unsigned i = 0; i < TRAITS; i++)
		p->parts.has[i] = least.has[i];
	program_fit(p, &least.limits);
	return 0;
}
