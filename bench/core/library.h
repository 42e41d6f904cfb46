/* What this process really loaded, and the variables that steer it. */
#ifndef BENCH_LIBRARY_H
#define BENCH_LIBRARY_H

#include "support/json.h"

/* Returns the release, such as "1.17.0". Valid until the next fi_tostr(). */
const char *library_release(void);
void library_write(struct json *j);
/* Writes the FI_* variables that are set. */
void library_write_environment(struct json *j);

/* The FI_* variables that this build knows, with their help. */
struct library_parameters {
	struct fi_param *list;
	int count; /* negative if the library would not say */
};

/* Providers may print as this loads them, so call it before starting a line. */
struct library_parameters library_get_parameters(void);
/* Writes the parameters, and frees them. */
void library_write_parameters(struct library_parameters *p, struct json *j);

#endif
