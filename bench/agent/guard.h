/* Leaving no process behind, however the agent ends. */
#ifndef AGENT_GUARD_H
#define AGENT_GUARD_H

#include <signal.h>

/*
 * Forks, and returns in the child. The parent stays as a guard: it adopts all
 * that the child orphans, and kills those once the child has ended, even by
 * SIGKILL. If the guard is killed first, the child gets SIGTERM. The caller
 * must have blocked `signals`; the guard passes them on.
 */

void guard_this_process(const sigset_t *signals);

/* Kills and reaps every descendant, whatever group or session it moved to. */
void end_descendants(void);

#endif
