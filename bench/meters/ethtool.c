#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "meters/ethtool.h"

/* The kernel writes as many counters as it has, so leave room for new ones. */
#define SPARE_COUNTERS 4096

static bool call(int fd, struct ifreq *interface, void *command)
{
	interface->ifr_data = command;
	return !ioctl(fd, SIOCETHTOOL, interface);
}

static bool read_named(int fd, struct ifreq *interface, size_t count,
		       const char *name, uint64_t *value)
{
	const size_t room = count + SPARE_COUNTERS;
	struct ethtool_gstrings *names =
		calloc(1, sizeof(*names) + room * ETH_GSTRING_LEN);
	struct ethtool_stats *values =
		calloc(1, sizeof(*values) + room * sizeof(*values->data));
	bool is_found = false;

	if (!names || !values)
		goto out;
	names->cmd = ETHTOOL_GSTRINGS;
	names->string_set = ETH_SS_STATS;
	values->cmd = ETHTOOL_GSTATS;
	if (!call(fd, interface, names) || !call(fd, interface, values))
		goto out;
	for (size_t i = 0; i < names->len && !is_found; i++) {
		is_found = !strncmp((char *)names->data + i * ETH_GSTRING_LEN,
				    name, ETH_GSTRING_LEN);
		*value = values->data[i];
	}
out:
	free(values);
	free(names);
	return is_found;
}

bool ethtool_read(const char *counter, uint64_t *value)
{
	struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
	const char *colon = strchr(counter, ':');
	struct ifreq interface = {0};
	bool is_read;
	int fd;

	if (!colon || (fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0)
		return false;
	snprintf(interface.ifr_name, sizeof(interface.ifr_name), "%.*s",
		 (int)(colon - counter), counter);
	is_read = call(fd, &interface, &driver) &&
		  read_named(fd, &interface, driver.n_stats, colon + 1, value);
	close(fd);
	return is_read;
}
