#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "core/command_line.h"
#include "core/handshake.h"
#include "core/library.h"
#include "core/protocol.h"
#include "core/watchdog.h"
#include "support/outcome.h"

struct greeting {
	char release[64];
	char settings[960];
};

/* Names the first "name=value" word in which the two differ. */
static int compare_settings(const char *mine, const char *theirs)
{
	size_t word = 0;

	for (size_t i = 0; mine[i] == theirs[i]; i++) {
		if (!mine[i])
			return 0;
		if (mine[i] == ' ')
			word = i + 1;
	}
	return fail(0,
		    "this peer has %.*s and the other %.*s; give both the same "
		    "options",
		    (int)strcspn(mine + word, " "), mine + word,
		    (int)strcspn(theirs + word, " "), theirs + word);
}

static int compare_greetings(const struct greeting *mine,
			     struct greeting *theirs, bool may_mix)
{
	theirs->release[sizeof(theirs->release) - 1] = '\0';
	theirs->settings[sizeof(theirs->settings) - 1] = '\0';
	if (!may_mix && strcmp(mine->release, theirs->release) != 0)
		return fail(0,
			    "this peer runs libfabric %s and the other %s; "
			    "give both --mixed if that is meant",
			    mine->release, theirs->release);
	return compare_settings(mine->settings, theirs->settings);
}

int handshake_compare(struct control *control, const struct options *o)
{
	static struct greeting all[MAX_RANKS];
	struct greeting mine = {{0}, {0}};

	snprintf(mine.release, sizeof(mine.release), "%s", library_release());
	command_line_format_shared(o, mine.settings, sizeof(mine.settings));
	all[control->rank] = mine;
	if (control_all_gather(control, CONTROL_GREETING, all, sizeof(mine),
			       NULL))
		return -1;
	for (unsigned rank = 0; rank < control->ranks; rank++)
		if (compare_greetings(&mine, &all[rank], o->mixed))
			return -1;
	return 0;
}

static int read_line(char *line, int size, const char *what)
{
	if (!fgets(line, size, stdin))
		return bad_usage("expected the %s on stdin", what);
	line[strcspn(line, "\r\n")] = '\0';
	return 0;
}

/*
 * Some builds take 0.2 s to load, most of it asleep. Waiting lets a harness
 * load many ranks at once, and then run them one trial at a time.
 */
static int take_token(const struct options *o, char *token, int size)
{
	const char *inherited = getenv("FABDIFF_TOKEN");

	if (!o->waits_for_start) {
		snprintf(token, (size_t)size, "%s", inherited ? inherited : "");
		return 0;
	}
	protocol_say("loaded");
	return read_line(token, size, "token");
}

int handshake_run(struct control *control, const struct options *o)
{
	const char *where = is_server(o) ? o->listen : o->connect;
	char token[CONTROL_TOKEN_SIZE + 2], line[NI_MAXHOST + NI_MAXSERV];

	if (take_token(o, token, sizeof(token)))
		return -1;
	watchdog_enter("waiting for the peer on the control socket");
	watchdog_arm(o->warmup_ns + o->duration_ns + o->timeout_ns);
	if (!strcmp(where, "-")) {
		if (read_line(line, sizeof(line), "control address"))
			return -1;
		where = line;
	}
	if (is_server(o) ? control_accept(control, where, token)
			 : control_connect(control, where, token))
		return -1;
	return handshake_compare(control, o);
}
