"""Instructions per message, counted by callgrind within the workload's own function."""

import json
import re
import shutil
from collections import Counter

from benchmarks.speed.peers import run_ours_in_lab
from benchmarks.speed.rows import at_most, not_run
from support.lab import open_lab
from support.running import finish, start_rank

ROLES = ("client", "server")
OPTIONS = ("--wait=spin", "--warmup=0", "--duration=1s", "--timeout=5m")


def callgrind(role, out):
    return [
        *("valgrind", "-q", "--tool=callgrind", f"--toggle-collect=stream_{role}"),
        *("--compress-strings=no", f"--callgrind-out-file={out}"),
    ]


def read_profile(text):
    """Instructions by object, file and function, less those of callees; and calls by function."""
    own, calls = Counter(), Counter()
    place = {}
    lines = iter(text.splitlines())
    for line in lines:
        if found := re.match(r"(ob|fl|fn|cfn)=(.*)", line):
            place[found[1]] = found[2]
        elif line.startswith("calls="):
            calls[place["cfn"]] += int(line[6:].split()[0])
            next(lines)
        elif found := re.fullmatch(r"[-+*\d]+ (\d+)", line):
            own[place["ob"], place["fl"], place["fn"]] += int(found[1])
    return own, calls


def ours_per_message(profile, server_record, below=""):
    own, _ = read_profile(profile)
    counts = (
        n for (ob, file, _), n in own.items() if ob.endswith("fabdiff-bench") and below in file
    )
    return sum(counts) / server_record["messages"]


def profile_locally(rig, role, *options):
    """Only this peer is slowed, so it always finds work, as it would behind a fast NIC."""
    out = rig.directory / "callgrind.out"
    argvs = {
        name: [*(callgrind(role, out) if name == role else ()), rig.bench, *OPTIONS, *options]
        for name in ROLES
    }
    server = start_rank([*argvs["server"], "--listen=127.0.0.1:0"])
    address = next(line for line in server.stderr if line.startswith("listening")).split()[-1]
    client, server = finish(start_rank([*argvs["client"], f"--connect={address}"])), finish(server)
    assert client.returncode == server.returncode == 0, client.stderr + server.stderr
    return out.read_text(), server.record


def of_benchmark(rig):
    if not shutil.which("valgrind"):
        yield not_run("Instructions", "valgrind is not installed")
        return
    for provider, endpoint in (("tcp", "msg"), ("shm", "rdm")):
        for role in ROLES:
            run = profile_locally(rig, role, f"--provider={provider}", f"--endpoint={endpoint}")
            what = f"Our instructions per `stream` message, {provider}, {role}"
            yield at_most(what, ours_per_message(*run), 40)
    for role in ROLES:
        on, off = (profile_locally(rig, role, *flags) for flags in ((), ["--no-meters"]))
        # The totals differ by the empty polls that each run happened to make.
        totals = {"ours": f"{ours_per_message(*on):.1f}", "theirs": f"{ours_per_message(*off):.1f}"}
        what = f"Of those on tcp, the meters' own, {role}; beside `--no-meters`"
        yield at_most(what, ours_per_message(*on, below="/meters/"), 0, **totals)


def on_verbs(rig):
    if not shutil.which("valgrind"):
        yield not_run("The tap", "valgrind is not installed")
        return
    out = "/dev/shm/callgrind.out"
    env = {"LD_PRELOAD": str(rig.bench.with_name("libfabdiff-tap.so"))}
    env["TMPDIR"] = "/dev/shm"  # The guest can write nowhere else.
    with open_lab() as node:
        for role, kind in zip(ROLES, ("send", "recv"), strict=True):
            prefix = {f"{role}_prefix": callgrind(role, out)}
            _, server = run_ours_in_lab(
                node, rig.bench, *OPTIONS, "--duration=4s", env=env, **prefix
            )
            profile = node.run(["cat", out]).output.decode()
            count = ours_per_message(profile, json.loads(server.output))
            yield at_most(f"Our instructions per `stream` message, verbs, {role}", count, 40)
            own, calls = read_profile(profile)
            in_tap = {name: n for (binary, _, name), n in own.items() if "fabdiff-tap" in binary}
            for what, words in ((f"work request ({kind})", f"post_{kind}"), ("poll", "poll_cq")):
                spent = sum(count for name, count in in_tap.items() if words in name)
                made = sum(
                    count for name, count in calls.items() if name.startswith(f"tap_{words}")
                )
                yield at_most(f"The tap's instructions per {what}, {role}", spent / made, 30)
