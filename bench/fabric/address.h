/* Turning what the user named into an IP address for fi_getinfo(). */
#ifndef BENCH_ADDRESS_H
#define BENCH_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>

/*
 * An interface gives its address, IPv4 first, or an empty one if it has none.
 * Any other name is copied.
 */
int address_resolve(const char *name, char *address, size_t size);
/* Fails the trial for an interface that needed an address. */
int address_refuse_interface(const char *name);
/* An IPv6 address does not count, since efa's are written like one. */
bool address_is_for_ip(const char *name);

#endif
