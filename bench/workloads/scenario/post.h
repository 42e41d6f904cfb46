/* The one call of libfabric that posts an operation of a scenario. */
#ifndef BENCH_SCENARIO_POST_H
#define BENCH_SCENARIO_POST_H

#include "workloads/scenario/model.h"

/* Returns what the call returned. The peer's address must be inserted. */
ssize_t post_op(const struct model *m, struct op *op);
/* These two name the calls, such as "fi_tinjectdata". Valid until the next. */
const char *post_transmit_name(const struct step *step);
const char *post_receive_name(const struct step *step);

#endif
