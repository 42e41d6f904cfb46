/*
 * Writing a process's stacks as it crashes or hangs. glibc unwinds them, and
 * the harness names the frames. The benchmark and the witness both link this.
 *
 * Threads may write at once, so each line has the id of its thread:
 *   stack TID crash|main|other   begins a stack: a crash's, or a live thread's
 *   frame TID OFFSET PATH        an instruction in a file, the innermost first
 *   stack TID end                follows the last stack of an occasion
 */
#ifndef BENCH_STACK_DUMP_H
#define BENCH_STACK_DUMP_H

#include <signal.h>

/* This asks for all stacks. A process that has no handler ignores it. */
#define STACK_DUMP_SIGNAL SIGURG

/*
 * Catches crashes and STACK_DUMP_SIGNAL. A crash then goes on to the handler or
 * default action that it had. `open_output` runs in a signal handler, and gives
 * a new descriptor. Only the caller's thread can report a stack overflow.
 */
void stack_dump_install(int (*open_output)(void));

/* These two do nothing before stack_dump_install(). */
/* Writes every thread's stack. `context` is that of a signal handler. */
void stack_dump_all_threads(void *context);
/* Writes this thread's stack, from the caller that has this return address. */
void stack_dump_from(void *return_address);

#endif
