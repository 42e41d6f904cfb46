/* Ends a trial that hangs, with a record that says where it was. */
#ifndef BENCH_WATCHDOG_H
#define BENCH_WATCHDOG_H

#include <stdint.h>

void watchdog_arm(uint64_t timeout_ns);
void watchdog_disarm(void);
/* stage is a string literal that completes "hung while ...". */
void watchdog_enter(const char *stage);

#endif
