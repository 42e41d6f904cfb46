/* Asking fi_getinfo() for a provider, and following what it demands. */
#ifndef BENCH_PROVIDER_H
#define BENCH_PROVIDER_H

#include "core/options.h"
#include "fabric/compat.h"
#include "fabric/diagnose.h"

/* A fabric_request is what a workload needs of the provider. */
struct fabric_request {
	uint64_t caps;
	size_t queue_depth;
	size_t early_sends; /* as in struct endpoint_plan */
	const char *source; /* empty if --address has no IP */
	bool thread_safe, needs_cq_data;
	bool signals_by_default; /* even under FI_SELECTIVE_COMPLETION */
};

struct provider_choice {
	uint32_t api;
	struct fi_info *info;
	size_t deepened_to; /* 0 if the queues are the provider's usual ones */
};

/* Parses an API such as "1.4"; NULL means the newest that this build has. */
int provider_choose_api(const char *text, uint32_t *api);
struct fi_info *provider_make_hints(const struct options *o, uint32_t api,
				    const struct fabric_request *request);
/*
 * Returns fi_getinfo()'s error. `hints` are the query's own, and both are left
 * as the provider accepted them.
 */
int provider_ask(struct query *q, struct fi_info *hints,
		 const struct options *o, struct fi_info **answers);
bool provider_has_ip_addresses(const struct fi_info *info);
bool provider_is_deep_enough(const struct fi_info *info,
			     const struct options *o,
			     const struct fabric_request *request);
/* The caller frees c->info, also after a failure. */
int provider_find(struct provider_choice *c, const struct options *o,
		  const struct fabric_request *request);

#endif
