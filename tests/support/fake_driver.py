"""A driver that starts no process, so that tests of all above it take milliseconds.

Its figures are made up, and its clock is the time that its trials say they took.
"""

from collections import Counter
from contextlib import contextmanager

import msgspec

from fabdiff.drivers.driver import Connection, Finished
from fabdiff.model.catalogue import WORKLOADS
from fabdiff.model.run import Benchmark, Setup
from fabdiff.model.scenario import Listing
from fabdiff.model.settings import Settings
from fabdiff.model.survey import FirstAnswer
from fabdiff.model.trial import RankRecord
from fabdiff.nodes.agent import NodeLostError
from fabdiff.planning.planner import plan
from fabdiff.runner.loop import measure
from support.made_up import BASE, NEW, as_header, as_trial, header_of, trial_of

_HEADER = as_header(header_of([{}]))


def fake_version(name, identity=None):
    """Versions of one identity are one library. A driver's `figures` can tell them apart by it."""
    identity = identity or name
    real = _HEADER.versions[BASE].version
    return msgspec.structs.replace(real, name=name, sha256=identity, origin=identity)


def parts_of(job):
    """Give the parts that a job's scenario runs. Every seed's program has thirty."""
    attempt = job.attempt or job.cell.attempt
    return set(range(30)) if attempt.keep == "all" else attempt.parts


def _scenario(job, figures):
    parts = sorted(parts_of(job) - figures.get("lacks", set()))
    record = RankRecord(status="ok")
    return msgspec.structs.replace(
        job.new_trial(figures.get("status", "ok"), figures.get("reason")),
        failure=figures.get("failure"),
        seconds=figures.get("seconds", 0.01),
        listing=Listing(parts, "2 ranks", [f"call {part}" for part in parts]),
        client=record,
        server=record,
        more_ranks=[record] * (job.cell.ranks - 2),
    )


class FakeTestbed:
    def __init__(self, driver, number):
        self._driver, self._number, self._versions = driver, number, {}

    def add(self, version):
        self._versions[version.name] = version

    def setup_of(self, version):
        helps = {name: text for name, (_, text) in self._driver.variables.items()}
        return Setup(version=version, compiler="none", parameters=helps)

    def parameter_types(self, version):
        return {name: kind for name, (kind, _) in self._driver.variables.items()}

    def offers(self, version, providers):
        return [offer for offer in self._driver.offers(version) if offer.provider in providers]

    def first_answers(self, version, questions):
        return [self._driver.first_answer(version, fields) for fields in questions]

    def hosts(self):
        own = {"name": f"node{self._number}", "kernel": self._driver.kernel}
        return [msgspec.structs.replace(_HEADER.hosts[0], **own)]

    def check_nodes(self):
        pass

    def run(self, jobs, upcoming):
        self._driver.forecasts.append((jobs[0], upcoming))
        served = Counter()
        for job in jobs:
            earlier = self._driver.earlier_trials = served[job.start, job.side]
            served[job.start, job.side] += job.start is not None
            figures = self._driver.figures(job, self._versions[job.side.client])
            figures = {"earlier_trials": earlier} | figures
            files = figures.pop("files", {})
            if job.cell.workload.has_seeds:
                trial = _scenario(job, figures)
            else:
                trial = as_trial(
                    trial_of(job.cell.values, job.side.label, job.round, job.kind, **figures)
                )
            self._driver.jobs.append(job)
            self._driver.seconds += trial.seconds
            yield Finished(trial, files)
            if trial.status == "lost":
                raise NodeLostError("node0 was lost")


class FakeDriver:
    def __init__(self):
        # Given a job and its version, this returns the arguments of trial_of(), and any "files".
        self.figures = lambda job, version: {}
        self.offers = lambda name: []
        self.first_answer = lambda name, fields: FirstAnswer()
        self.variables = {}  # each one's type and help, by its name
        self.testbeds = 1
        self.code = "fake"
        self.workload_code = dict.fromkeys(WORKLOADS, "fake")
        self.kernel = _HEADER.hosts[0].kernel
        self.jobs = []
        self.earlier_trials = 0  # those that the current job's start has served
        self.forecasts = []  # each batch's first job, and the jobs that were said to follow it
        self.seconds = 0.0

    def digest(self):
        return Benchmark(self.code, dict(self.workload_code))

    def clock(self):
        return self.seconds

    @contextmanager
    def connect(self, request):
        count = min(self.testbeds, request.most_testbeds)
        testbeds = [FakeTestbed(self, number) for number in range(count)]
        for testbed in testbeds:
            for version in request.versions:
                testbed.add(version)
        yield Connection(testbeds, self.seconds)


def fake_plan(**settings):
    versions = {name: fake_version(name) for name in (BASE, NEW)}
    return plan(list(versions), Settings.of(settings), given=versions)


def compare(out, *, resume=False, **settings):
    """Run a whole comparison, as the command does, and return its samples."""
    return measure(fake_plan(**settings), out, resume=resume)
