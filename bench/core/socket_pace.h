/*
 * Keeping the kernel's timers out of an exact trial. The provider's sockets are
 * found among the process's descriptors, since libfabric does not list them.
 */
#ifndef BENCH_SOCKET_PACE_H
#define BENCH_SOCKET_PACE_H

/* Enlarges each IP socket's buffers, and stops TCP's pacing. */
void socket_pace_fix(void);

/* Sends the delayed ACKs, which releases what the peer's TCP holds back. */
void socket_pace_acknowledge(void);

#endif
