"""Sampling a program with perf, and keeping the part of each stack that is libfabric's."""

import functools
import re
from collections.abc import Collection, Mapping, Sequence

from fabdiff.drivers.driver import Job
from fabdiff.drivers.native import perf
from fabdiff.drivers.native.stacks import Stack, function_of, librarys_part
from fabdiff.model.profile import Function
from fabdiff.model.trial import CLIENT, Trial
from fabdiff.nodes.agent import Process

# A sample holds 4 KiB of stack, so a long program is sampled less often.
_MOST_SAMPLES_PER_CORE = 4000


def _period_ns(job: Job) -> int:
    return max(perf.PERIOD_NS, round(1e9 * job.cell.workload.seconds / _MOST_SAMPLES_PER_CORE))


def wrap(job: Job, argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    if job.kind != "sampled" and not job.keeps_stacks:
        return argv, env
    return perf.wrap_whole(argv, env, None if job.keeps_stacks else _period_ns(job))


def _below_the_program(preloads: Collection[str], frames: Sequence[Function]) -> Stack:
    def is_libfabric(frame: Function) -> bool:
        return frame.object in ("libfabric.so", *preloads) or frame.object.endswith("-fi.so")

    theirs = [frame for frame in frames if not frame.object.startswith("libfabdiff-")]
    first = next((n for n, frame in enumerate(theirs) if is_libfabric(frame)), len(theirs))
    return librarys_part(theirs[first:])


def collect(
    job: Job, trial: Trial, processes: Mapping[str, Process], preloads: Sequence[str]
) -> None:
    if job.keeps_stacks:
        trial.stacks = {k: perf.commonest_stacks(perf.samples_of(p)) for k, p in processes.items()}
    elif job.kind == "sampled":
        paths = (path for text in preloads for path in re.findall(r"[^ :]+", text))
        objects = {function_of("", path).object for path in paths}
        samples = perf.Samples(functools.partial(_below_the_program, objects), _period_ns(job))
        for process in processes.values():
            samples.add(perf.samples_of(process))
        trial.profile = samples.profile(processes[CLIENT].node, cpu_ns=0)
