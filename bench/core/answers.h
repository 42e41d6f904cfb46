/* --question: prints the first answer of fi_getinfo() to each set of hints. */
#ifndef BENCH_ANSWERS_H
#define BENCH_ANSWERS_H

#include "core/options.h"

/*
 * A question is FIELD=VALUE words with tabs between, or empty for no hints.
 * Besides the fields of --hint, it may have api=VERSION, and modes=usual for
 * the modes that an application of that API would offer.
 */
void answers_run(const struct options *o);

#endif
