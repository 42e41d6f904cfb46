/* Removing the shared memory files that a killed rank leaves behind. */
#ifndef AGENT_SHM_CLEANUP_H
#define AGENT_SHM_CLEANUP_H

#include <sys/types.h>

/* The child must have ended and not been reaped, so that the id is its own. */
void remove_shm_files_of(pid_t child);

#endif
