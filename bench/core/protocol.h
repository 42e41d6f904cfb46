/*
 * What the benchmark tells its caller: JSON objects on stdout, one to a line,
 * each with "protocol" and "type". docs/internals/architecture.md lists them.
 *
 * With no --protocol, only the final object goes to stdout, and the address and
 * any failure go to stderr, for a person who starts the ranks by hand.
 */
#ifndef BENCH_PROTOCOL_H
#define BENCH_PROTOCOL_H

#include <stdbool.h>

#include "support/json.h"

/* This rises when a field or type is removed, or changes its meaning. */
#define PROTOCOL_VERSION 2

/* Fails if the caller speaks another version. */
int protocol_enable(uint64_t version);
bool protocol_is_enabled(void);

/* These two take no lock but the stream's, so the watchdog can use them. */
struct json protocol_begin(FILE *out, const char *type);
void protocol_end(struct json *j);

/* Announces a step that has no fields. */
void protocol_say(const char *type);
void protocol_say_listening(const char *host, unsigned port);
/* `slot` names the socket on which this client waits for its turns. */
void protocol_say_ready(const char *slot);
/* Reports the outcome of a process that failed, unless a record has. */
void protocol_say_failure(void);

#endif
