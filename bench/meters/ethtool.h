/* The counters that a driver shows only to `ethtool -S`. */
#ifndef BENCH_ETHTOOL_H
#define BENCH_ETHTOOL_H

#include <stdbool.h>
#include <stdint.h>

/* `counter` is INTERFACE:NAME. */
bool ethtool_read(const char *counter, uint64_t *value);

#endif
