"""Which profiler a trial runs under, whether the nodes have it, and reading what it leaves."""

from collections.abc import Mapping, Sequence

from fabdiff.base.errors import UsageError
from fabdiff.drivers.driver import Job
from fabdiff.drivers.native import callgrind, massif, memcheck, perf
from fabdiff.drivers.native.failures import Ended, Failure
from fabdiff.model.trial import Kind, Trial
from fabdiff.nodes.testbed import Testbed
from fabdiff.versions.benchmark import CLOCK

_CHECKS = {
    "exact": callgrind.problem_on,
    "mapped": callgrind.problem_on,
    "sampled": perf.problem_on,
}


class Available:
    """The profilers of a testbed. Each is tried once, when it is first wanted."""

    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self._problems: dict[Kind, str | None] = {}

    def problem(self, kind: Kind) -> str | None:
        if kind in _CHECKS and kind not in self._problems:
            self._problems[kind] = next(filter(None, map(_CHECKS[kind], self._testbed.nodes)), None)
        return self._problems.get(kind)

    def require(self, wanted: Mapping[str, Sequence[Kind]]) -> None:
        """Refuse a run whose flags ask for what the nodes lack."""
        for flag, kinds in wanted.items():
            if all(map(self.problem, kinds)):
                lead = f"{flag} needs perf or valgrind.\n" if kinds[1:] else f"{flag}: "
                raise UsageError(lead + "\n".join(str(self.problem(kind)) for kind in kinds))


def wrap(job: Job, argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    if job.is_in_lockstep:
        env = env | {"LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {CLOCK}".lstrip()}
    if job.is_under_valgrind:  # It needs a directory to write in, and the lab has no other.
        env = env | {"TMPDIR": "/dev/shm"}
    if job.kind == "exact":
        return callgrind.wrap(argv, env)
    if job.kind == "memcheck":
        return [*memcheck.COMMAND, *argv], env
    if job.kind == "mapped":
        return [*massif.COMMAND, *argv], env
    if job.kind == "sampled" or job.keeps_stacks:
        return perf.wrap(argv, env, with_stacks=job.keeps_stacks)
    return argv, env


def _collect_counts(
    job: Job, trial: Trial, ranks: Sequence[Ended], cause: Failure | None
) -> Failure | None:
    if cause and any(callgrind.UNKNOWN_INSTRUCTION.encode() in r.process.errors for r in ranks):
        return Failure(
            "error",
            "this build has an instruction that valgrind lacks, as those of AVX-512 are. "
            "Build it without -march=native",
        )
    if cause:
        return cause
    try:
        outputs = (one.process.output.decode(errors="replace") for one in ranks)
        trial.tallies, trial.profile = callgrind.read(outputs, keeps_lines=job.keeps_lines)
    except ValueError as error:
        return Failure("error", f"callgrind's output cannot be used: {error}")
    return None


def _collect_faults(trial: Trial, ranks: Sequence[Ended], cause: Failure | None) -> Failure | None:
    try:
        for one in ranks:
            output = one.process.output.decode(errors="replace")
            trial.memory_faults += memcheck.faults_in(output, one.rank)
    except ValueError as error:
        return cause or Failure("error", f"memcheck's output cannot be used: {error}")
    return cause


def _collect_samples(trial: Trial, ranks: Sequence[Ended]) -> None:
    samples, cpu_ns = perf.Samples(), 0
    for one in ranks:
        samples.add(perf.samples_of(one.process))
        meter = one.record.meters.get("cpu") if one.record else None
        cpu_ns += (meter and meter.counts and meter.counts["total_ns"]) or 0
    trial.profile = samples.profile(ranks[0].process.node, cpu_ns)


def collect(
    job: Job, trial: Trial, ranks: Sequence[Ended], cause: Failure | None
) -> Failure | None:
    """Add the profiler's findings to a trial, and return its cause of failure as that now is."""
    if job.kind == "exact":
        return _collect_counts(job, trial, ranks, cause)
    if job.kind == "memcheck":
        return _collect_faults(trial, ranks, cause)
    if job.kind == "mapped" and not cause:
        trial.mapped = massif.mapped_in(r.process.output.decode(errors="replace") for r in ranks)
    elif job.keeps_stacks:
        trial.stacks = {r.rank: perf.commonest_stacks(perf.samples_of(r.process)) for r in ranks}
    elif job.kind == "sampled" and not cause:
        _collect_samples(trial, ranks)
    return cause
