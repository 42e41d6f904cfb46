#include <stdlib.h>

#include "core/answers.h"
#include "core/protocol.h"
#include "fabric/hints.h"
#include "fabric/provider.h"
#include "support/outcome.h"

static int take_word(struct fi_info *hints, uint32_t *api, const char *word)
{
	if (!strncmp(word, "api=", strlen("api=")))
		return provider_choose_api(word + strlen("api="), api);
	if (strcmp(word, "modes=usual") != 0)
		return hint_assign(hints, word);
	hints->mode = compat_usual_modes(*api);
	if (compat_has_mr_bits(*api))
		hints->domain_attr->mr_mode = COMPAT_ALL_MR_BITS;
	return 0;
}

static int parse(struct fi_info *hints, uint32_t *api, const char *question)
{
	char *words = strdup(question), *rest = words, *word;
	int ret = words ? 0 : fail(-FI_ENOMEM, "strdup");

	while (!ret && (word = strtok_r(rest, "\t", &rest)))
		ret = take_word(hints, api, word);
	free(words);
	return ret;
}

static void write_names(const struct fi_info *info, struct json *j)
{
	char version[16];

	snprintf(version, sizeof(version), "%u",
		 info->ep_attr->protocol_version);
	json_open_object(j, "names");
	json_string(j, "provider", info->fabric_attr->prov_name);
	json_string(j, "ep_attr.type",
		    fi_tostr(&info->ep_attr->type, FI_TYPE_EP_TYPE));
	json_string(j, "ep_attr.protocol",
		    fi_tostr(&info->ep_attr->protocol, FI_TYPE_PROTOCOL));
	json_string(j, "ep_attr.protocol_version", version);
	json_close_object(j);
}

/* Flags go by their names, since releases have reused some of the bits. */
static void write_flags(const struct fi_info *info, const char *name,
			struct json *j)
{
	const struct hint_field *field = hint_find(name);

	json_open_array(j, name);
	for (uint64_t flag = 1; flag; flag <<= 1)
		if ((hint_get(info, field) & flag) && hint_name(field, flag)[0])
			json_string(j, NULL, hint_name(field, flag));
	json_close_array(j);
}

static void write_info(const struct fi_info *info, struct json *j)
{
	write_names(info, j);
	json_open_object(j, "flags");
	write_flags(info, "caps", j);
	write_flags(info, "tx_attr.msg_order", j);
	write_flags(info, "rx_attr.msg_order", j);
	json_close_object(j);
	json_open_object(j, "limits");
	for (const struct hint_field *field = hint_fields; field->name; field++)
		if (field->kind == HINT_NUMBER)
			json_u64(j, field->name, hint_get(info, field));
	json_close_object(j);
}

static void answer(uint32_t api, struct fi_info *hints)
{
	struct fi_info *info = NULL;
	int ret = fi_getinfo(api, NULL, NULL, 0, hints, &info);
	struct json j = protocol_begin(stdout, "answer");

	json_open_object(&j, "answer");
	if (ret || !info)
		json_string(&j, "error", fi_strerror(ret ? -ret : FI_ENODATA));
	else
		write_info(info, &j);
	json_close_object(&j);
	protocol_end(&j);
	if (!ret)
		fi_freeinfo(info);
}

static int ask(const struct options *o, const char *question)
{
	struct fi_info *hints = fi_allocinfo();
	uint32_t api;
	int ret;

	if (!hints)
		return fail(-FI_ENOMEM, "fi_allocinfo");
	ret = provider_choose_api(o->api, &api) ?: parse(hints, &api, question);
	if (!ret)
		answer(api, question[0] ? hints : NULL);
	fi_freeinfo(hints);
	return ret;
}

void answers_run(const struct options *o)
{
	for (unsigned i = 0; i < o->questions.count; i++)
		if (ask(o, o->questions.items[i]))
			return;
}
