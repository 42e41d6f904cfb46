"""Instructions per message, counted by callgrind within the workload's own function."""

import json
import re
import shutil
from collections import Counter

from benchmarks.speed.peers import WINDOW, open_lab, run_ours_in_lab
from benchmarks.speed.rows import Row, at_most, not_run
from support import finish, start_peer

ROLES = ("client", "server")
OPTIONS = ("--wait=spin", "--warmup=0", "--duration=1s", "--timeout=5m", f"--window={WINDOW}")


def callgrind(role, out):
    return [
        *("valgrind", "-q", "--tool=callgrind", f"--toggle-collect=stream_{role}"),
        *("--compress-strings=no", f"--callgrind-out-file={out}"),
    ]


def read_profile(text):
    """Instructions by object and function, without those of callees; and calls by function."""
    own, calls = Counter(), Counter()
    place = {}
    lines = iter(text.splitlines())
    for line in lines:
        if found := re.match(r"(ob|fn|cfn)=(.*)", line):
            place[found[1]] = found[2].rpartition("/")[2]
        elif line.startswith("calls="):
            calls[place["cfn"]] += int(line[6:].split()[0])
            next(lines)
        elif found := re.fullmatch(r"[-+*\d]+ (\d+)", line):
            own[place["ob"], place["fn"]] += int(found[1])
    return own, calls


def ours_per_message(profile, server_record):
    own, _ = read_profile(profile)
    total = sum(count for (binary, _), count in own.items() if binary == "fabdiff-bench")
    return total / server_record["messages"]


def count_locally(rig, role, *options):
    """Only this peer is slowed, so it always finds work, as it would behind a fast NIC."""
    out = rig.directory / "callgrind.out"
    argvs = {
        name: [*(callgrind(role, out) if name == role else ()), rig.bench, *OPTIONS, *options]
        for name in ROLES
    }
    server = start_peer([*argvs["server"], "--listen=127.0.0.1:0"])
    address = next(line for line in server.stderr if line.startswith("listening")).split()[-1]
    client, server = finish(start_peer([*argvs["client"], f"--connect={address}"])), finish(server)
    assert client.returncode == server.returncode == 0, client.stderr + server.stderr
    return ours_per_message(out.read_text(), server.record)


def of_benchmark(rig):
    if not shutil.which("valgrind"):
        yield not_run("Instructions", "valgrind is not installed")
        return
    for provider, endpoint in (("tcp", "msg"), ("shm", "rdm")):
        for role in ROLES:
            count = count_locally(rig, role, f"--provider={provider}", f"--endpoint={endpoint}")
            yield at_most(f"Our instructions per `stream` message, {provider}, {role}", count, 40)
    for role in ROLES:
        on, off = (
            count_locally(rig, role, "--provider=shm", "--endpoint=rdm", *flags)
            for flags in ((), ["--no-meters"])
        )
        what = f"The same on shm, {role}, beside the meters off"
        met = "yes" if round(on - off) <= 0 else "no"
        yield Row(what, f"{on:.1f}", f"{off:.1f}", f"{on - off:+.1f}", "none added", met)


def on_verbs(rig):
    if not shutil.which("valgrind"):
        yield not_run("The tap", "valgrind is not installed")
        return
    out, tap = (
        "/dev/shm/callgrind.out",
        {"LD_PRELOAD": str(rig.bench.with_name("libfabdiff-tap.so"))},
    )
    with open_lab() as node:
        for role, kind in zip(ROLES, ("send", "recv"), strict=True):
            prefix = {f"{role}_prefix": callgrind(role, out)}
            _, server = run_ours_in_lab(
                node, rig.bench, *OPTIONS, "--duration=4s", env=tap, **prefix
            )
            profile = node.run(["cat", out]).output.decode()
            count = ours_per_message(profile, json.loads(server.output))
            yield at_most(f"Our instructions per `stream` message, verbs, {role}", count, 40)
            own, calls = read_profile(profile)
            in_tap = {name: n for (binary, name), n in own.items() if "fabdiff-tap" in binary}
            for what, words in ((f"work request ({kind})", f"post_{kind}"), ("poll", "poll_cq")):
                spent = sum(count for name, count in in_tap.items() if words in name)
                made = sum(
                    count for name, count in calls.items() if name.startswith(f"tap_{words}")
                )
                yield at_most(f"The tap's instructions per {what}, {role}", spent / made, 30)
