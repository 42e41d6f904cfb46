/* Numbers with units, as people type them: 64k, "64 KiB", 1.5ms. */
#ifndef BENCH_QUANTITY_H
#define BENCH_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

enum quantity {
	QUANTITY_COUNT, /* k and m are powers of 1000 */
	QUANTITY_BYTES, /* k, m and g are powers of 1024 */
	QUANTITY_NS,	/* needs a unit, unless it is 0 */
};

bool quantity_parse(enum quantity kind, const char *text, uint64_t *value);

#endif
