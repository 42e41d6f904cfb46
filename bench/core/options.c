#include "core/options.h"
#include "support/util.h"

#define MAX_BYTES (UINT64_C(1) << 30)

static struct options parsed;

/* clang-format off */
const struct option_spec axis_options[] = {
	{"workload", OPTION_TEXT, &parsed.workload, .fallback = "stream",
	 .help = "the traffic pattern", .metavar = "NAME", .has_flag = true},
	{"provider", OPTION_TEXT, &parsed.provider, .fallback = "tcp",
	 .help = "any provider, such as tcp, verbs, shm or 'tcp;ofi_rxm'",
	 .metavar = "NAME", .has_flag = true},
	{"endpoint", OPTION_CHOICE, &parsed.endpoint_type, .fallback = "msg",
	 .help = "the endpoint type", .has_flag = true,
	 .choices = WORDS([ENDPOINT_MSG] = "msg", [ENDPOINT_RDM] = "rdm")},
	{"wait", OPTION_TEXT, &parsed.wait, .fallback = "epoll",
	 .help = "how to wait on the CQ", .metavar = "NAME", .has_flag = true},
	{"eq", OPTION_CHOICE, &parsed.eq, .fallback = "off",
	 .help = "how to watch the EQ once connected", .has_flag = true,
	 .choices = WORDS([EQ_OFF] = "off", [EQ_EPOLL] = "epoll",
			  [EQ_SPIN] = "spin")},
	{"size", OPTION_BYTES, &parsed.size, .fallback = "64",
	 .help = "the size of a payload", .min = 1, .max = MAX_BYTES,
	 .has_flag = true},
	{"window", OPTION_COUNT, &parsed.in_flight, .fallback = "32",
	 .help = "the messages that a sender keeps in flight", .min = 1,
	 .max = MAX_DEPTH, .has_flag = true, .used_by = USES_IN_FLIGHT},
	{"inject", OPTION_CHOICE, &parsed.inject, .fallback = "off",
	 .help = "whether to send with fi_inject", .choices = option_off_on,
	 .used_by = USES_SEND_MODES},
	{"completion", OPTION_CHOICE, &parsed.selective, .fallback = "all",
	 .help = "selective completes one send in 16",
	 .choices = WORDS([false] = "all", [true] = "selective"),
	 .used_by = USES_SEND_MODES},
	{"batch", OPTION_COUNT, &parsed.batch, .fallback = "16",
	 .help = "the entries that each fi_cq_read asks for", .min = 1,
	 .max = MAX_DEPTH},
	{"cq", OPTION_CHOICE, &parsed.cq, .fallback = "shared",
	 .help = "one CQ, one for each direction, or one for each connection",
	 .choices = WORDS([CQ_SHARED] = "shared", [CQ_SPLIT] = "split",
			  [CQ_PER_CONNECTION] = "own")},
	{"ranks", OPTION_COUNT, &parsed.ranks, .fallback = "4",
	 .help = "the processes of a trial, the server included", .min = 2,
	 .max = MAX_RANKS, .has_flag = true, .used_by = USES_RANKS},
	{0},
};

const struct option_spec trial_options[] = {
	{"raw", OPTION_FLAG, &parsed.raw,
	 .help = "use plain TCP or verbs, with no libfabric"},
	{"duration", OPTION_TIME, &parsed.duration_ns, .fallback = "1s",
	 .help = "the length of the timed window", .min = NS_PER_MS},
	{"warmup", OPTION_TIME, &parsed.warmup_ns, .fallback = "20ms",
	 .help = "the length of the traffic before the window"},
	{"turns", OPTION_FLAG, &parsed.takes_turns,
	 .help = "take turns with other trials; the harness arranges that"},
	{0},
};

const struct option_spec rank_options[] = {
	{"listen", OPTION_TEXT, &parsed.listen, .metavar = "HOST:PORT",
	 .help = "be the server; port 0 takes any free one"},
	{"connect", OPTION_TEXT, &parsed.connect, .metavar = "HOST:PORT",
	 .help = "be a client; - reads the address from stdin"},
	{"rank", OPTION_COUNT, &parsed.rank, .fallback = "1",
	 .help = "this client's rank; the server's is 0",
	 .min = FIRST_CLIENT_RANK, .max = MAX_RANKS - 1},
	{"address", OPTION_TEXT, &parsed.address, .metavar = "IP|IFACE",
	 .help = "the fabric's address, if it is not the control socket's"},
	{"api", OPTION_TEXT, &parsed.api, .metavar = "1.4",
	 .help = "the API to ask for, if not the newest"},
	{"cpus", OPTION_TEXT, &parsed.cpus, .metavar = "LIST",
	 .help = "pin to these CPUs, such as 2,4-5"},
	{"counting", OPTION_FLAG, &parsed.counting,
	 .help = "add meters that cost time per message"},
	{"no-meters", OPTION_FLAG, &parsed.no_meters,
	 .help = "count nothing but messages"},
	{"syscalls", OPTION_TEXT, &parsed.syscalls, .metavar = "perf|libc",
	 .help = "count syscalls only this way"},
	{"perf-control", OPTION_TEXT, &parsed.perf_control,
	 .metavar = "CTL,ACK", .help = "tie perf to the window by these FIFOs"},
	{"event", OPTION_LIST, &parsed.events, .metavar = "SPEC",
	 .help = "count 'LABEL;CPU;PAPI NAME;TYPE;CONFIG'"},
	{"counter", OPTION_LIST, &parsed.counters, .metavar = "LABEL=PATH",
	 .help = "read a counter in sysfs"},
	{"mixed", OPTION_FLAG, &parsed.mixed,
	 .help = "accept ranks that run another libfabric"},
	{"wait-for-start", OPTION_FLAG, &parsed.waits_for_start,
	 .help = "once loaded, wait for a token on stdin"},
	{"held", OPTION_FLAG, &parsed.waits_for_start,
	 .help = "the same as --wait-for-start"},
	{"protocol", OPTION_COUNT, &parsed.protocol, .min = 1, .max = 1000,
	 .help = "print only JSON lines, in this version of the protocol"},
	{"timeout", OPTION_TIME, &parsed.timeout_ns, .fallback = "30s",
	 .help = "give up this long after the due end", .min = 1},
	{"describe", OPTION_FLAG, &parsed.describe,
	 .help = "print the library, its variables, and the catalogue"},
	{"getinfo", OPTION_FLAG, &parsed.getinfo,
	 .help = "say what fi_getinfo makes of the hints"},
	{"check-papi", OPTION_FLAG, &parsed.check_papi,
	 .help = "say whether PAPI can count here"},
	{"hint", OPTION_LIST, &parsed.hints, .metavar = "FIELD=VALUE",
	 .help = "a hint for --getinfo, such as caps=FI_MSG,FI_RMA"},
	{"helper", OPTION_FLAG, &parsed.is_helper,
	 .help = "be a process that a workload starts for itself"},
	{"victim", OPTION_FLAG, &parsed.is_helper,
	 .help = "the same as --helper"},
	{"help", OPTION_FLAG, &parsed.help, .help = "print this"},
	{0},
};
/* clang-format on */

struct options *options_reset(void)
{
	parsed = (struct options){0};
	return &parsed;
}
