#include <strings.h>

#include "core/answers.h"
#include "core/getinfo.h"
#include "core/protocol.h"
#include "fabric/provider.h"
#include "support/outcome.h"

static int parse_flags(struct query *query, const char *text)
{
	query->flags =
		(strcasestr(text, "FI_SOURCE") ? FI_SOURCE : 0) |
		(strcasestr(text, "FI_NUMERICHOST") ? FI_NUMERICHOST : 0);
	if (text[0] && !query->flags)
		return bad_usage(
			"flags: use FI_SOURCE or FI_NUMERICHOST, not \"%s\"",
			text);
	return 0;
}

/* Returns 1 for a name that is not one of ours. */
static int take_hint(struct query *query, struct fi_info *hints,
		     const char *name, const char *value)
{
	const struct hint_field *field = hint_find(name);

	if (field)
		return hint_parse(hints, field, value);
	if (!strcasecmp(name, "flags"))
		return parse_flags(query, value);
	if (!strcasecmp(name, "node"))
		query->node = value;
	else if (!strcasecmp(name, "service"))
		query->service = value;
	else
		return 1;
	return 0;
}

static int take_hints(const struct options *o, struct query *query,
		      struct fi_info *hints, struct text_list *ignored)
{
	for (unsigned i = 0; i < o->hints.count; i++) {
		const char *hint = o->hints.items[i];
		size_t length = strcspn(hint, "=");
		char name[64];
		int ret;

		if (!hint[length])
			return bad_usage("--hint \"%s\" is not FIELD=VALUE",
					 hint);
		snprintf(name, sizeof(name), "%.*s", (int)length, hint);
		ret = take_hint(query, hints, name, hint + length + 1);
		if (ret < 0)
			return ret;
		if (ret)
			ignored->items[ignored->count++] = hint;
	}
	return 0;
}

/* Frees the answers. */
static void write_providers(struct fi_info *answers, struct json *j)
{
	json_open_array(j, "providers");
	for (const struct fi_info *one = answers; one; one = one->next)
		json_string(j, NULL, one->fabric_attr->prov_name);
	json_close_array(j);
	fi_freeinfo(answers);
}

static void write_answer(const struct query *query,
			 const struct text_list *ignored)
{
	struct fi_info *answers;
	struct diagnosis d;
	char cure[1024];
	struct json j;

	diagnose(query, &d);
	diagnosis_format_cure(&d, cure, sizeof(cure));
	if (fi_getinfo(query->api, NULL, NULL, 0, NULL, &answers))
		answers = NULL;
	j = protocol_begin(stdout, "getinfo");
	write_providers(answers, &j);
	json_string(&j, "error", d.error ? fi_strerror(-d.error) : NULL);
	json_string(&j, "lost_caps",
		    d.lost_caps ? fi_tostr(&d.lost_caps, FI_TYPE_CAPS) : NULL);
	json_string(&j, "cure", d.has_cure ? cure : NULL);
	json_u64(&j, "provider_is_missing", diagnosis_blames_provider(&d));
	json_open_array(&j, "ignored");
	for (unsigned i = 0; i < ignored->count; i++)
		json_string(&j, NULL, ignored->items[i]);
	json_close_array(&j);
	json_open_array(&j, "fields");
	for (const struct hint_field *field = hint_fields; field->name; field++)
		json_string(&j, NULL, field->name);
	json_close_array(&j);
	protocol_end(&j);
}

static void diagnose_hints(const struct options *o)
{
	struct fi_info *hints = fi_allocinfo();
	struct query query = {.hints = hints};
	struct text_list ignored = {0};

	if (!hints) {
		outcome_set(OUTCOME_FAILED, FAILURE_ERROR, -FI_ENOMEM,
			    "fi_allocinfo");
		return;
	}
	if (!provider_choose_api(o->api, &query.api) &&
	    !take_hints(o, &query, hints, &ignored))
		write_answer(&query, &ignored);
	fi_freeinfo(hints);
}

void getinfo_run(const struct options *o)
{
	if (o->questions.count)
		answers_run(o);
	else
		diagnose_hints(o);
}
