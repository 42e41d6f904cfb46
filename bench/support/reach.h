/*
 * Which instructions of a library run. Each gets a breakpoint that fires once,
 * so the trial keeps its speed. A hit is printed at once, and survives a crash:
 *   reached traffic|other NUMBER   the points are numbered in the given order
 */
#ifndef BENCH_REACH_H
#define BENCH_REACH_H

#include <stdbool.h>

#include "support/option.h"

/* Each item is OFFSET,OFFSET,...@PATH, with the offsets in hexadecimal. */
int reach_watch(const struct text_list *libraries);
/* Sets every breakpoint again, as the counted traffic begins or ends. */
void reach_begin_part(bool is_traffic);

#endif
