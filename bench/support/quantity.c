#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "support/quantity.h"
#include "support/util.h"

static const struct unit {
	enum quantity kind;
	const char *name;
	double factor;
} units[] = {
	{QUANTITY_COUNT, "", 1},	 {QUANTITY_COUNT, "k", 1e3},
	{QUANTITY_COUNT, "m", 1e6},	 {QUANTITY_BYTES, "", 1},
	{QUANTITY_BYTES, "b", 1},	 {QUANTITY_BYTES, "k", 0x1p10},
	{QUANTITY_BYTES, "kb", 0x1p10},	 {QUANTITY_BYTES, "kib", 0x1p10},
	{QUANTITY_BYTES, "m", 0x1p20},	 {QUANTITY_BYTES, "mb", 0x1p20},
	{QUANTITY_BYTES, "mib", 0x1p20}, {QUANTITY_BYTES, "g", 0x1p30},
	{QUANTITY_BYTES, "gb", 0x1p30},	 {QUANTITY_BYTES, "gib", 0x1p30},
	{QUANTITY_NS, "ns", 1},		 {QUANTITY_NS, "us", 1e3},
	{QUANTITY_NS, "ms", 1e6},	 {QUANTITY_NS, "s", 1e9},
	{QUANTITY_NS, "m", 60e9},	 {QUANTITY_NS, "", 0},
};

static const struct unit *find_unit(enum quantity kind, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (units[i].kind == kind && !strcasecmp(units[i].name, name))
			return &units[i];
	return NULL;
}

bool quantity_parse(enum quantity kind, const char *text, uint64_t *value)
{
	const struct unit *unit;
	double number;
	char *rest;

	if (!isdigit((unsigned char)text[0]))
		return false;
	number = strtod(text, &rest);
	while (*rest == ' ')
		rest++;
	unit = find_unit(kind, rest);
	if (!unit || (unit->factor == 0 && number != 0))
		return false;
	number *= unit->factor;
	if (number > 0x1p52)
		return false;
	*value = (uint64_t)(2 * number + 1) / 2;
	return kind == QUANTITY_NS || (double)*value == number;
}
