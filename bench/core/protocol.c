#include <string.h>

#include "core/protocol.h"
#include "support/outcome.h"

static bool is_enabled, has_sent_record;

int protocol_enable(uint64_t version)
{
	is_enabled = true;
	if (version == PROTOCOL_VERSION)
		return 0;
	return bad_usage("this benchmark speaks only --protocol %d",
			 PROTOCOL_VERSION);
}

bool protocol_is_enabled(void)
{
	return is_enabled;
}

struct json protocol_begin(FILE *out, const char *type)
{
	struct json j = {.out = out};

	has_sent_record = !strcmp(type, "record");
	/* A library may have printed part of a line. */
	if (is_enabled)
		fputc('\n', out);
	json_open_object(&j, NULL);
	json_u64(&j, "protocol", PROTOCOL_VERSION);
	json_string(&j, "type", type);
	return j;
}

void protocol_end(struct json *j)
{
	json_close_object(j);
	fputc('\n', j->out);
	fflush(j->out);
}

void protocol_say(const char *type)
{
	struct json j;

	if (!is_enabled)
		return;
	j = protocol_begin(stdout, type);
	protocol_end(&j);
}

void protocol_say_listening(const char *host, unsigned port)
{
	struct json j;

	if (!is_enabled) {
		fprintf(stderr, "listening on %s:%u\n", host, port);
		return;
	}
	j = protocol_begin(stdout, "listening");
	json_u64(&j, "port", port);
	protocol_end(&j);
}

void protocol_say_ready(const char *slot)
{
	struct json j = protocol_begin(stdout, "ready");

	json_string(&j, "slot", slot);
	protocol_end(&j);
}

void protocol_say_failure(void)
{
	struct json j;

	if (!is_enabled)
		fprintf(stderr, "fabdiff-bench: %s%s\n", outcome_reason(),
			outcome_get() == OUTCOME_USAGE ? " (see --help)" : "");
	if (!is_enabled || has_sent_record)
		return;
	j = protocol_begin(stdout, "error");
	outcome_write(&j);
	protocol_end(&j);
}
