/* Turning what the user named into an IP address for fi_getinfo(). */
#ifndef BENCH_ADDRESS_H
#define BENCH_ADDRESS_H

#include <stddef.h>

/* An interface gives its address, IPv4 first; any other name is copied. */
int address_resolve(const char *name, char *address, size_t size);

#endif
