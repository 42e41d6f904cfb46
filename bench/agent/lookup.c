#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "agent/lookup.h"

int print_address(const char *interface)
{
	char text[INET_ADDRSTRLEN] = "";
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return 1;
	for (struct ifaddrs *one = all; one && !text[0]; one = one->ifa_next) {
		const struct sockaddr_in *ip = (void *)one->ifa_addr;

		if (ip && ip->sin_family == AF_INET &&
		    !strcmp(one->ifa_name, interface))
			inet_ntop(AF_INET, &ip->sin_addr, text, sizeof(text));
	}
	freeifaddrs(all);
	puts(text);
	return !text[0];
}

int print_resolved(const char *name)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *all;
	int ret = getaddrinfo(name, NULL, &hints, &all), printed = 0;
	char text[NI_MAXHOST];

	if (ret) {
		fprintf(stderr, "%s\n", gai_strerror(ret));
		return 1;
	}
	for (struct addrinfo *one = all; one; one = one->ai_next)
		if (!getnameinfo(one->ai_addr, one->ai_addrlen, text,
				 sizeof(text), NULL, 0, NI_NUMERICHOST))
			printed += puts(text) >= 0;
	freeaddrinfo(all);
	return !printed;
}
