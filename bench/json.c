#include <inttypes.h>

#include "json.h"

/* The length of the valid multi-byte UTF-8 sequence at s, or 0. */
static int utf8_length(const unsigned char *s)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	int length = s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : 2;
	uint32_t code = s[0] & (0xffU >> (length + 1));

	if (s[0] < 0xc0 || s[0] > 0xf4)
		return 0;
	for (int i = 1; i < length; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s[i] & 0x3fU);
	}
	if (code < smallest[length] || code > 0x10ffff || code >> 11 == 0x1b)
		return 0;
	return length;
}

static void put_quoted(FILE *out, const char *text)
{
	const unsigned char *s = (const unsigned char *)text;

	fputc('"', out);
	while (*s) {
		int length = *s < 0x80 ? 1 : utf8_length(s);

		if (*s == '"' || *s == '\\')
			fprintf(out, "\\%c", *s);
		else if (*s < 0x20)
			fprintf(out, "\\u%04x", *s);
		else if (length)
			fwrite(s, 1, (size_t)length, out);
		else
			fputs("\\ufffd", out);
		s += length ? length : 1;
	}
	fputc('"', out);
}

static void begin_value(struct json *j, const char *key)
{
	if (j->needs_comma)
		fputc(',', j->out);
	if (key) {
		put_quoted(j->out, key);
		fputc(':', j->out);
	}
	j->needs_comma = true;
}

static void open_with(struct json *j, const char *key, char bracket)
{
	begin_value(j, key);
	fputc(bracket, j->out);
	j->needs_comma = false;
}

static void close_with(struct json *j, char bracket)
{
	fputc(bracket, j->out);
	j->needs_comma = true;
}

void json_open_object(struct json *j, const char *key)
{
	open_with(j, key, '{');
}

void json_close_object(struct json *j)
{
	close_with(j, '}');
}

void json_open_array(struct json *j, const char *key)
{
	open_with(j, key, '[');
}

void json_close_array(struct json *j)
{
	close_with(j, ']');
}

void json_string(struct json *j, const char *key, const char *value)
{
	begin_value(j, key);
	if (value)
		put_quoted(j->out, value);
	else
		fputs("null", j->out);
}

void json_u64(struct json *j, const char *key, uint64_t value)
{
	begin_value(j, key);
	fprintf(j->out, "%" PRIu64, value);
}

void json_null(struct json *j, const char *key)
{
	json_string(j, key, NULL);
}
