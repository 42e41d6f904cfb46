/* --offer: says what some providers give here, for a survey to plan by. */
#ifndef BENCH_OFFERS_H
#define BENCH_OFFERS_H

#include "core/options.h"

/* The result is left in outcome_get(). */
void offers_run(const struct options *o);

#endif
