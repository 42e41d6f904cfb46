"""Driving fabdiff and the benchmark as a user would."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fabdiff.model.catalogue import WORKLOADS
from support import forked

ROOT = Path(__file__).resolve().parents[2]
C_FIXTURES = ROOT / "tests/support/c"
DATA = ROOT / "tests/support/data"
# Downloads and builds stay here from one run of the tests to the next.
KEPT = ROOT / "build/tests"
EXAMPLE = ROOT / "results/examples/1.4.2-vs-1.6.1"
HOSTILE = "=1+1 a_b '\"`touch pwned` <script>alert(1)</script> %s%n | Zoë =?utf-8?q?=0A?=\r\nBcc: x"
SOURCES = {
    "1.11.0": "debian:bullseye",
    "1.15.2": "conda:1.15.2",
    "system": "system",
    "1.22.0": "conda:1.22.0",
    "2.6.0": "conda:2.6.0",
}
# A run of a known length, in which no noise can be a regression.
ENDLESS = ("--stop-early=off", "--gate=connect_us", "--margin=1000%", "--counting=off")
# A test that must compile the benchmark anew does so in half the time.
UNOPTIMISED = {"FABDIFF_CFLAGS": "-O0 -g0"}
CMAKE_UNOPTIMISED = "-DCMAKE_BUILD_TYPE=Debug"
TIMED_WORKLOADS = [name for name, workload in WORKLOADS.items() if not workload.has_seeds]
# These workloads are made for rdm endpoints.
ON_RDM = (
    *("tagged-pingpong", "duplex", "unexpected", "reorder", "backlog", "alltoall", "churn", "av"),
    *("atomic", "counter", "multirecv"),
)
# This shell command leaves what a killed user of the shm provider would, under the shell's own id.
LEAVE_A_REGION = 'truncate -s 16M "/dev/shm/$$:$(id -u):0"'
# One to five pairs show that a cell runs, and can pass nothing, so such a run exits with this.
TOO_FEW_PAIRS = 4
BRIEF = ("--duration", "20ms", "--warmup", "5ms")


@contextmanager
def exclusively(directory):
    """Keep the other workers out of a directory that all of them share."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(f".{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory


def fresh_home(home):
    """Make an empty FABDIFF_HOME that need download and compile nothing again."""
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    for name in ("cache", "headers", "installs", "tools"):
        (KEPT / "shared" / name).mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(KEPT / "shared" / name)
    return home


def with_own_build_trees(home):
    """Keep `builds prune` in this home from deleting the trees of other workers' tests."""
    (home / "cache").unlink()
    (home / "cache").mkdir()
    for name in ("builds", "conda"):
        (KEPT / "shared/cache" / name).mkdir(exist_ok=True)
        (home / "cache" / name).symlink_to(KEPT / "shared/cache" / name)
    return home


class Fabdiff:
    """The command, with a version store of its own."""

    def __init__(
        self, home, program=(sys.executable, "-m", "fabdiff"), *, forks=False, **process_options
    ):
        self.home = home
        self.forks = forks
        self.program = list(program)
        self.env = os.environ | {"FABDIFF_HOME": str(home)}
        self.process_options = process_options
        self._added = set()

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=self.env | (env or {}),
            **({"cwd": self.home} | self.process_options | options),
        )

    def _run(self, arguments, env=None, **options):
        given = {"cwd": self.home} | self.process_options | options
        if self.forks and given.keys() == {"cwd"}:
            return forked.run(list(map(str, arguments)), self.env | (env or {}), given["cwd"])
        with self.start(*arguments, env=env, **options) as process:
            try:
                out, err = process.communicate()
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def __call__(self, *arguments, expect=0, **options):
        done = self._run(arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        expected = expect if isinstance(expect, tuple) else (expect,)
        assert done.returncode in expected, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def compare_briefly(self, *arguments, **options):
        """Run a comparison that must work, and has too few pairs to pass."""
        return self("compare", *arguments, expect=TOO_FEW_PAIRS, **options)

    def brief_result(self, *arguments, **options):
        return json.loads(self.compare_briefly(*arguments, "--json", **options).stdout)

    def refuses(self, *arguments, **options):
        """The message of a command that must end in exit code 2."""
        return self(*arguments, expect=2, **options).stderr

    def version(self, name, source=None, *flags, **env):
        """The name, after adding it if this is its first use."""
        if name not in self._added:
            variables = [f"--env={key}={value}" for key, value in env.items()]
            self("versions", "add", name, source or SOURCES[name], *flags, *variables)
            self._added.add(name)
        return name

    def tool(self, spec):
        """The prefix of another package from conda-forge."""
        with exclusively((self.home / "tools").resolve() / spec.split()[0]) as prefix:
            if not prefix.exists():
                install = ["-m", "fabdiff.versions.conda", spec, prefix, self.home / "cache/conda"]
                subprocess.run([sys.executable, *install], check=True)
        return prefix


def trials_in(run):
    return [json.loads(line) for line in (run / "trials.jsonl").read_text().splitlines()]


def judged_trials_in(run):
    """Leave out the repeats that only give a failure's warnings."""
    return [trial for trial in trials_in(run) if trial["kind"] != "logged"]


def ranks_of(trial):
    """List a trial's records, from rank 0 on."""
    return [trial["server"], trial["client"], *trial.get("more_ranks", [])]


def altered_example(directory, alter, example=EXAMPLE):
    """A copy of a committed run, whose header `alter` has changed in place."""
    run = shutil.copytree(example, directory / "run")
    alter(header := json.loads((run / "run.json").read_text()))
    (run / "run.json").write_text(json.dumps(header))
    return run


def parts_of_mail(mail):
    """Its text, and its attachments by name."""
    files = {part.get_filename(): part.get_content() for part in mail.iter_attachments()}
    return mail.get_body().get_content(), files


def count_trials(run):
    path = run / "trials.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def descendants(pid):
    """Each process below this one: its id and name."""
    found = {}
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in map(int, listing.read_text().split()):
                found[child] = Path(f"/proc/{child}/comm").read_text().strip()
                found |= descendants(child)
        except OSError:
            continue
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def cost_of(argv):
    """Seconds, and megabytes at the peak."""
    began = time.monotonic()
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    child = os.posix_spawn(argv[0], list(map(str, argv)), os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    assert status == 0, argv
    return time.monotonic() - began, usage.ru_maxrss / 1024


def compile_c(name, directory, *flags):
    target = directory / name
    source = C_FIXTURES / f"{name}.c"
    subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", source, "-o", target, *flags], check=True)
    return target


def cmake_build(name, *options, target="all"):
    """Build in a directory that is kept, so that only what has changed is compiled."""
    with exclusively(KEPT / "cmake" / name) as directory:
        for argv in (
            ["-S", ROOT, "-B", directory, *options],
            ["--build", directory, "-j2", "-t", target],
        ):
            done = subprocess.run(["cmake", *argv], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    return directory / "fabdiff-bench"


@dataclass
class Ended:
    pid: int
    returncode: int
    record: dict
    stderr: str


def start_rank(argv, env=None, stdin=None):
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, argv)), env=os.environ | (env or {}), **pipes)


def start_server(bench, *options, env=None):
    """The process, and the address that it listens on."""
    server = start_rank([bench, "--listen=127.0.0.1:0", *options], env)
    line = server.stderr.readline()
    assert line.startswith("listening on "), line
    return server, line.split()[-1]


def finish(process):
    out, err = process.communicate()
    return Ended(process.pid, process.returncode, json.loads(out) if out else {}, err)


def run_two_ranks(bench, *options, env=None, client_prefix=(), client_options=()):
    """One trial with the benchmark alone: how the client and the server ended."""
    options = ("--duration=50ms", "--timeout=10s", *options)
    cpus = sorted(os.sched_getaffinity(0))
    server, address = start_server(bench, f"--cpus={cpus[0]}", *options, env=env)
    argv = [*client_prefix, bench, f"--connect={address}", f"--cpus={cpus[-1]}", *options]
    return finish(start_rank([*argv, *client_options], env)), finish(server)


def ranks_did_work(client, server, cell):
    """`cell` is any text that names the workload. failover moves no messages."""
    if "overrun" in cell:
        # A pause can cover its receiver's whole window. The trial fails unless all arrives later.
        return client["sent"] > 0
    return client["messages"] + server["messages"] + client.get("figures", {}).get("cycles", 0) > 0


def did_work(trial):
    return ranks_did_work(trial["client"], trial["server"], trial["cell"])
