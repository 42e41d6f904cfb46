/* All the meters of one trial. */
#ifndef BENCH_ALL_METERS_H
#define BENCH_ALL_METERS_H

#include "meters/meter.h"

#define MAX_METERS 16

struct meters {
	struct meter list[MAX_METERS];
	unsigned count;
};

void meters_open(struct meters *all, const struct options *o);
/* Begins the next trial of a sweep, which has the same meters. */
void meters_restart(struct meters *all, const struct options *o);
void meters_prepare(struct meters *all);
bool meters_have(const struct meters *all, enum meter_layer layer);
void meters_start(struct meters *all, enum meter_layer layer);
/* Ends a turn: stops the meters of this layer that add up. */
void meters_pause(struct meters *all, enum meter_layer layer);
void meters_stop(struct meters *all);
void meters_write(const struct meters *all, struct json *j);
void meters_close(struct meters *all);

#endif
