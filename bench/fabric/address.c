#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "fabric/address.h"
#include "support/outcome.h"

static bool find_address(const struct ifaddrs *list, const char *name,
			 int family, char *address, size_t size)
{
	socklen_t length = family == AF_INET ? sizeof(struct sockaddr_in)
					     : sizeof(struct sockaddr_in6);

	for (; list; list = list->ifa_next)
		if (list->ifa_addr && list->ifa_addr->sa_family == family &&
		    !strcmp(list->ifa_name, name))
			return !getnameinfo(list->ifa_addr, length, address,
					    (socklen_t)size, NULL, 0,
					    NI_NUMERICHOST);
	return false;
}

int address_resolve(const char *name, char *address, size_t size)
{
	struct ifaddrs *list;

	if (!if_nametoindex(name)) {
		snprintf(address, size, "%s", name);
		return 0;
	}
	if (getifaddrs(&list))
		return fail(-errno, "getifaddrs");
	if (!find_address(list, name, AF_INET, address, size) &&
	    !find_address(list, name, AF_INET6, address, size))
		address[0] = '\0';
	freeifaddrs(list);
	return 0;
}

int address_refuse_interface(const char *name)
{
	return fail(0,
		    "interface %s has no IP address; give it one, or choose "
		    "another with --address",
		    name);
}

bool address_is_for_ip(const char *name)
{
	struct in_addr parsed;

	return if_nametoindex(name) || inet_pton(AF_INET, name, &parsed) == 1;
}
