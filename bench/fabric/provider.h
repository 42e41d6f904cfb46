/* Asking fi_getinfo() for a provider, and following what it demands. */
#ifndef BENCH_PROVIDER_H
#define BENCH_PROVIDER_H

#include "fabric/diagnose.h"
#include "fabric/fabric.h"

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
/* Sets f->api and f->info. */
int provider_find(struct fabric *f, const struct options *o,
		  const struct fabric_request *request);

#endif
