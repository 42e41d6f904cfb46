/* The whole command line: common options, and each workload's and wait's. */
#ifndef BENCH_COMMAND_LINE_H
#define BENCH_COMMAND_LINE_H

#include "core/options.h"

/* `o` must come from options_reset(). */
int command_line_parse(struct options *o, int argc, char **argv);
void command_line_print_help(FILE *out);
/* Writes the options that all ranks must share, as "name=value" words. */
void command_line_format_shared(const struct options *o, char *text,
				size_t size);

#endif
