/* The lock that keeps two runs off one machine. */
#ifndef AGENT_LOCK_H
#define AGENT_LOCK_H

/* Waits for the lock, prints a line, and holds it until stdin ends. */
int hold_machine_lock(void);

#endif
