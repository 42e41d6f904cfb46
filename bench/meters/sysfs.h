/* Reading the counters that drivers keep in files. */
#ifndef BENCH_SYSFS_H
#define BENCH_SYSFS_H

#include <stdbool.h>
#include <stdint.h>

/* Parses a file's last word, which in an AER file is the total. */
bool sysfs_parse_counter(const char *text, uint64_t *value);
/*
 * Returns false if the difference cannot be known. A port's own counters stick
 * at all ones, whatever their width; a driver's wrap, mlx5's at 32 bits.
 */
bool sysfs_difference(uint64_t before, uint64_t after, bool sticks,
		      uint64_t *difference);

#endif
