#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "fabric/hints.h"
#include "support/outcome.h"
#include "support/quantity.h"

#define MOST_CHOICES 64

/* Values that fi_tostr() cannot name in every release. */
enum own_names {
	NO_NAMES = -1,
	MR_MODE_NAMES = -2,
	RESOURCE_NAMES = -3,
};

#define MEMBER(type, member)                                                   \
	offsetof(struct type, member), sizeof(((struct type *)0)->member)
#define TOP(member) #member, -1, MEMBER(fi_info, member)
#define IN(attr, member)                                                       \
#attr "." #member, offsetof(struct fi_info, attr),                     \
		MEMBER(fi_##attr, member)

const struct hint_field hint_fields[] = {
	{IN(fabric_attr, prov_name), HINT_TEXT, NO_NAMES},
	{IN(ep_attr, type), HINT_CHOICE, FI_TYPE_EP_TYPE},
	{TOP(caps), HINT_DEMANDS, FI_TYPE_CAPS},
	{IN(tx_attr, caps), HINT_DEMANDS, FI_TYPE_CAPS},
	{IN(rx_attr, caps), HINT_DEMANDS, FI_TYPE_CAPS},
	{IN(fabric_attr, name), HINT_TEXT, NO_NAMES},
	{IN(domain_attr, name), HINT_TEXT, NO_NAMES},
	{TOP(addr_format), HINT_CHOICE, FI_TYPE_ADDR_FORMAT},
	{IN(ep_attr, protocol), HINT_CHOICE, FI_TYPE_PROTOCOL},
	{IN(ep_attr, max_msg_size), HINT_NUMBER, NO_NAMES},
	{IN(ep_attr, tx_ctx_cnt), HINT_NUMBER, NO_NAMES},
	{IN(ep_attr, rx_ctx_cnt), HINT_NUMBER, NO_NAMES},
	{IN(domain_attr, threading), HINT_CHOICE, FI_TYPE_THREADING},
	{IN(domain_attr, control_progress), HINT_CHOICE, FI_TYPE_PROGRESS},
	{IN(domain_attr, data_progress), HINT_CHOICE, FI_TYPE_PROGRESS},
	{IN(domain_attr, resource_mgmt), HINT_CHOICE, RESOURCE_NAMES},
	{IN(domain_attr, av_type), HINT_CHOICE, FI_TYPE_AV_TYPE},
	{IN(domain_attr, cq_data_size), HINT_NUMBER, NO_NAMES},
	{IN(tx_attr, op_flags), HINT_DEMANDS, FI_TYPE_OP_FLAGS},
	{IN(tx_attr, msg_order), HINT_DEMANDS, FI_TYPE_MSG_ORDER},
	{IN(tx_attr, inject_size), HINT_NUMBER, NO_NAMES},
	{IN(tx_attr, size), HINT_NUMBER, NO_NAMES},
	{IN(tx_attr, iov_limit), HINT_NUMBER, NO_NAMES},
	{IN(tx_attr, rma_iov_limit), HINT_NUMBER, NO_NAMES},
	{IN(rx_attr, op_flags), HINT_DEMANDS, FI_TYPE_OP_FLAGS},
	{IN(rx_attr, msg_order), HINT_DEMANDS, FI_TYPE_MSG_ORDER},
	{IN(rx_attr, size), HINT_NUMBER, NO_NAMES},
	{IN(rx_attr, iov_limit), HINT_NUMBER, NO_NAMES},
	{TOP(mode), HINT_OFFERS, FI_TYPE_MODE},
	{IN(domain_attr, mr_mode), HINT_OFFERS, MR_MODE_NAMES},
	{NULL, 0, 0, 0, HINT_NUMBER, NO_NAMES},
};

const struct hint_field *hint_find(const char *name)
{
	for (const struct hint_field *field = hint_fields; field->name; field++)
		if (!strcasecmp(field->name, name))
			return field;
	return NULL;
}

static void *place_of(const struct fi_info *info,
		      const struct hint_field *field)
{
	char *base = (char *)info;

	return (field->parent < 0 ? base : *(char **)(base + field->parent)) +
	       field->offset;
}

uint64_t hint_get(const struct fi_info *info, const struct hint_field *field)
{
	const void *place = place_of(info, field);

	return field->size == sizeof(uint32_t) ? *(const uint32_t *)place
					       : *(const uint64_t *)place;
}

void hint_set(struct fi_info *info, const struct hint_field *field,
	      uint64_t value)
{
	if (field->size == sizeof(uint32_t))
		*(uint32_t *)place_of(info, field) = (uint32_t)value;
	else
		*(uint64_t *)place_of(info, field) = value;
}

char **hint_text(const struct fi_info *info, const struct hint_field *field)
{
	return place_of(info, field);
}

const char *hint_name(const struct hint_field *field, uint64_t value)
{
	static const char *const resources[] = {
		"FI_RM_UNSPEC", "FI_RM_DISABLED", "FI_RM_ENABLED"};
	uint32_t narrow = (uint32_t)value;

	if (field->names == RESOURCE_NAMES)
		return value < ARRAY_SIZE(resources) ? resources[value] : "";
	if (field->names == MR_MODE_NAMES)
		return compat_mr_mode_name(value);
	if (field->names == FI_TYPE_MODE && value == COMPAT_LOCAL_MR)
		return "FI_LOCAL_MR";
	return fi_tostr(field->kind == HINT_CHOICE ? (void *)&narrow : &value,
			(enum fi_type)field->names);
}

static bool look_up(const struct hint_field *field, const char *name,
		    uint64_t *value)
{
	for (unsigned i = 0; i < MOST_CHOICES; i++) {
		*value = field->kind == HINT_CHOICE ? i : UINT64_C(1) << i;
		if (!strcasecmp(hint_name(field, *value), name))
			return true;
	}
	*value = 0;
	return !strcmp(name, "0") || !strcasecmp(name, "FI_MR_UNSPEC") ||
	       !strcasecmp(name, "FI_ORDER_NONE");
}

static int parse_names(const struct hint_field *field, const char *text,
		       uint64_t *all)
{
	while (*text) {
		size_t length = strcspn(text, ",");
		uint64_t value;
		char name[64];

		snprintf(name, sizeof(name), "%.*s", (int)length, text);
		if (!look_up(field, name, &value)) {
			outcome_set(
				OUTCOME_USAGE, FAILURE_UNKNOWN_NAME, 0,
				"%s: this libfabric has no value \"%s\" for it",
				field->name, name);
			return -1;
		}
		*all |= value;
		text += length + (text[length] == ',');
	}
	return 0;
}

int hint_parse(struct fi_info *info, const struct hint_field *field,
	       const char *text)
{
	uint64_t value = 0;

	if (field->kind == HINT_TEXT) {
		free(*hint_text(info, field));
		*hint_text(info, field) = strdup(text);
		return 0;
	}
	if (field->kind != HINT_NUMBER) {
		if (parse_names(field, text, &value))
			return -1;
	} else if (text[0] && !text[strspn(text, "0123456789")]) {
		value = strtoull(text, NULL, 10);
	} else if (!quantity_parse(QUANTITY_BYTES, text, &value)) {
		return bad_usage("%s: \"%s\" is not a number", field->name,
				 text);
	}
	hint_set(info, field, value);
	return 0;
}

int hint_assign(struct fi_info *info, const char *assignment)
{
	size_t length = strcspn(assignment, "=");
	const struct hint_field *field;
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)length, assignment);
	field = hint_find(name);
	if (!field || !assignment[length])
		return bad_usage("--hint \"%s\" is not a known FIELD=VALUE",
				 assignment);
	return hint_parse(info, field, assignment + length + 1);
}
