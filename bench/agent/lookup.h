/* Finding IP addresses as this node sees them. */
#ifndef AGENT_LOOKUP_H
#define AGENT_LOOKUP_H

/* Prints a network interface's first IPv4 address. */
int print_address(const char *interface);

/* Prints the addresses of a host name, one a line, the preferred one first. */
int print_resolved(const char *name);

#endif
