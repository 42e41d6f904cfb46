/* Ends a trial that hangs, with a record that says where, and its stacks. */
#ifndef BENCH_WATCHDOG_H
#define BENCH_WATCHDOG_H

#include <stdint.h>

#include "support/json.h"

void watchdog_arm(uint64_t timeout_ns);
void watchdog_disarm(void);

/* stage is a string literal that completes "hung while ...". */
void watchdog_enter(const char *stage);

/*
 * The hook adds fields to the watchdog's record, and may set a more exact
 * cause than a hang. It runs in a signal handler, so it must take no lock.
 */
void watchdog_on_expiry(void (*hook)(struct json *j));

#endif
