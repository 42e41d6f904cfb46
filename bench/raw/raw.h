/*
 * The floor: plain TCP sockets or plain verbs, with no libfabric in the path.
 * fi_send(), fi_cq_read() and their like only call through a table, so filling
 * those tables here lets the same workloads and waits run unchanged.
 */
#ifndef BENCH_RAW_H
#define BENCH_RAW_H

#include "core/session.h"

/* Takes the place of fabric_open() and connection_open(). */
int raw_connect(struct session *s, const struct wait_ops *wait,
		const char *source);
void raw_write_info(struct json *j);

#endif
