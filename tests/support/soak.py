"""Running a matrix while its peers are killed at random, and counting what is lost or leaked."""

import math
import os
import random
import re
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from support.running import descendants, is_running, trials_in

MATRIX = """
stop_early = false
retries = 20
margin = "1000%"
[axes]
workload = ["stream", "pingpong", "paced", "fanin"]
provider = ["tcp", "shm"]
wait = ["spin", "epoll"]
size = ["64", "64k"]
[[exclude]]
provider = "shm"
wait = "epoll"
[[exclude]]
provider = "shm"
workload = "fanin"
"""


def _start_of(pid):
    """A long run uses every process id more than once."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19]
    return None


@dataclass
class Soak:
    exit_code: int = 0
    report: str = ""
    kills: int = 0
    seen: dict = field(default_factory=dict)  # each process, and when it began
    # Between trials and within them alike: the harness's megabytes and descriptors, the agent's.
    samples: list = field(default_factory=list)
    trials: list = field(default_factory=list)

    def lost_trials(self):
        """Rounds that did not end in exactly one good trial. Each side's last may be cut off."""
        good = defaultdict(Counter)
        for trial in self.trials:
            good[trial["cell"], trial["side"], trial["kind"]][trial["round"]] += (
                trial["status"] == "ok"
            )
        return sum(rounds[n] != 1 for rounds in good.values() for n in range(max(rounds)))

    def leaked_processes(self):
        return [
            pid for pid, began in self.seen.items() if is_running(pid) and _start_of(pid) == began
        ]

    def leaked_files(self):
        return [
            f
            for f in Path("/dev/shm").glob("*:*")
            if f.name.partition(":")[0] in map(str, self.seen)
        ]


def _sample(harness, agent):
    resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{harness}/status").read_text())
    descriptors = (len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in (harness, agent))
    return int(resident[1]) / 1024, *descriptors


def _harass(harness, soak):
    """A peer that is running, since most are only waiting for their turn; or else any."""
    children = descendants(harness)
    soak.seen |= {pid: _start_of(pid) for pid in children}
    peers = [pid for pid, name in children.items() if name == "fabdiff-bench"]
    agents = [pid for pid, name in children.items() if name == "fabdiff-agent"]
    if peers and agents:
        soak.samples.append(_sample(harness, agents[0]))
        running = [pid for pid in peers if ") R " in Path(f"/proc/{pid}/stat").read_text()]
        os.kill(random.choice(random.choice([running or peers, peers])), signal.SIGKILL)
        soak.kills += 1


def run_soak(fabdiff, version, directory, seconds, *flags, every=2, most_kills=math.inf):
    (config := directory / "soak.toml").write_text(MATRIX)
    soak, out = Soak(), directory / "soak"
    flags = ("--config", config, f"--budget={seconds}s", "--out", out, *flags)
    with fabdiff.start("compare", version, version, *flags) as harness:
        os.set_blocking(harness.stderr.fileno(), False)
        began = time.monotonic()
        # The last trials are left in peace, so that every repeat has its time.
        while harness.poll() is None and time.monotonic() - began < 0.9 * seconds:
            if soak.kills >= most_kills:
                break
            time.sleep(random.expovariate(1 / every))
            harness.stderr.buffer.read()
            with suppress(OSError):  # It ended first.
                _harass(harness.pid, soak)
        os.set_blocking(harness.stderr.fileno(), True)
        soak.report, _ = harness.communicate()
    soak.exit_code, soak.trials = harness.returncode, trials_in(out)
    return soak
