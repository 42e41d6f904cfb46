"""Opening a run: a testbed, a run directory, and the trials that it already holds."""

import dataclasses
import itertools
import secrets
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fabdiff import __version__
from fabdiff.analysis import earlier as earlier_nights
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.base.paths import IGNORING_RUNS
from fabdiff.drivers import DRIVERS
from fabdiff.drivers.driver import Connection, DrivenTestbed, Job
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Experiment, Method
from fabdiff.model.hosts import Host
from fabdiff.model.run import Header
from fabdiff.model.trial import Trial
from fabdiff.model.version import Version
from fabdiff.planning.planner import Planner
from fabdiff.planning.recipe import Recipe
from fabdiff.runner.resuming import earlier_header
from fabdiff.runner.retries import reopen_transient_failures, retry_if_allowed
from fabdiff.store import directory
from fabdiff.store.directory import RunWriter, locked
from fabdiff.versions import alike, registry


def default_directory(*names: str) -> Path:
    what = "-vs-".join(name.replace(":", "+").replace("#", "_") for name in names[:2])
    stem = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{what}"
    path = IGNORING_RUNS.parent / stem
    if Path(".git").exists():  # A `git add -A` in the user's checkout must not take the runs.
        with suppress(OSError):
            path.parent.mkdir()
            IGNORING_RUNS.write_text("*\n")
    return path.with_name(f"{stem}-{secrets.token_hex(2)}") if path.exists() else path


def new_header(
    experiment: Experiment, versions: Sequence[Version], testbed: DrivenTestbed
) -> Header:
    settings = experiment.config
    return Header(
        **msgspec.structs.asdict(experiment),
        fabdiff=__version__,
        command=["fabdiff", *(word.encode(errors="replace").decode() for word in sys.argv[1:])],
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        on=settings.on,
        seed=secrets.randbits(32) if settings.seed is None else settings.seed,
        versions={version.name: testbed.setup_of(version) for version in versions},
        hosts=testbed.hosts(),
        benchmarks=[],
    )


def _index_of(header: Header, hosts: list[Host]) -> int:
    """Return these hosts' index in the header, adding them if they are new."""
    if hosts not in header.host_sets():
        header.other_hosts.append(hosts)
    return header.host_sets().index(hosts)


class Session:
    """A session is one sitting of a run: it runs jobs, and stores their trials."""

    def __init__(
        self,
        connection: Connection,
        writer: RunWriter,
        header: Header,
        run: RunSamples | None = None,
    ) -> None:
        """`run` has the samples of an earlier session, which spares reading them again."""
        self.testbeds = connection.testbeds
        self._driver = DRIVERS[header.method.driver]
        self._writer = writer
        self._host_indexes = [_index_of(header, testbed.hosts()) for testbed in self.testbeds]
        digest = self._driver.digest().part(header.catalogue.workload_by_name)
        if digest not in header.benchmarks:
            header.benchmarks.append(digest)
        self._benchmark = header.benchmarks.index(digest)
        self._storing = threading.Lock()
        writer.write_header(header)
        self.run = run or read_run(writer.directory, header)
        self._began = connection.began - self.run.seconds / len(self.testbeds)

    def elapsed(self) -> float:
        """Count the seconds of the whole run, earlier sittings included."""
        return self._driver.clock() - self._began

    def add_cells(
        self, cells: Iterable[Cell], plan: Callable[[Sequence[Cell]], Method]
    ) -> list[Cell]:
        """Add the cells that the run lacks, while its chance of a false alarm has room for them."""
        replace = msgspec.structs.replace
        with self._storing:
            header, was = self.run.header, self.run.header.method
            new = list({cell.id: cell for cell in cells if cell.id not in self.run.cells}.values())
            gates, room = plan(new).gates, (was.rules.tests or 0) - len(was.tested())
            new = [cell for cell in new if header.metric_by_name.keys() >= set(gates[cell.id])]
            tests = itertools.accumulate(len(gates[cell.id]) for cell in new)
            if not (new := new[: sum(count <= room for count in tests)]):
                return []
            own = plan(new)
            method = replace(
                was,
                windows=was.windows | own.windows,
                gates=was.gates | own.gates,
                turns=was.turns | own.turns,
                swept=[*was.swept, *own.swept],
            )
            header = replace(header, cells=[*header.cells, *(c.values for c in new)], method=method)
            self._writer.write_header(header)
            self.run.extend_to(header)
        return [self.run.cells[cell.id] for cell in new]

    def could_repeat(self, trial: Trial) -> bool:
        return (trial.hosts, trial.benchmark) == (self._host_indexes[0], self._benchmark)

    def adopt(self, trial: Trial) -> None:
        """Store an exact trial of another run on this testbed, which a repeat would only echo."""
        own = {"hosts": self._host_indexes[0], "benchmark": self._benchmark, "seconds": 0}
        self._writer.append(trial := msgspec.structs.replace(trial, **own), {})
        self.run.add(trial)

    def measure(
        self,
        jobs: Sequence[Job],
        go_on: Callable[[], bool],
        testbed: int = 0,
        upcoming: Sequence[Job] = (),
    ) -> None:
        """Run and store jobs, asking `go_on` as they end. A failure skips its later rounds."""
        # A program's start may have filled these jobs since, on behalf of another of its cells.
        jobs = [j for j in jobs if j.round not in self.run.of(j.cell.id, j.side.label).done[j.kind]]
        if not jobs:
            return
        failed_round, method = None, self.run.header.method
        with closing(self.testbeds[testbed].run(jobs, upcoming)) as all_finished:
            for finished, following in zip(all_finished, [*jobs[1:], None], strict=True):
                trial = finished.trial
                trial.hosts, trial.benchmark = self._host_indexes[testbed], self._benchmark
                with self._storing:
                    self._writer.append(trial, finished.files)
                    self.run.add(trial)
                    has_failed = trial.status == "failed" and trial.kind in method.kinds
                    if has_failed and method.repeats_failures:
                        retry_if_allowed(self.run, trial)
                    if trial.status == "lost":
                        continue
                    is_same_cell = following and following.cell.id == trial.cell
                    if not is_same_cell:
                        failed_round = None
                    elif trial.status != "ok":
                        failed_round = trial.round
                    is_same_round = is_same_cell and following and following.round == trial.round
                    if is_same_round and (jobs[0].turns or jobs[0].start is not None):
                        continue  # The rest of this round has been measured already.
                    if not go_on() or (failed_round is not None and not is_same_round):
                        return


def _begin(planner: Planner, recipe: Recipe | None, testbed: DrivenTestbed) -> Header:
    experiment = planner.experiment(recipe or planner.recipe(testbed))
    header = new_header(experiment, planner.versions, testbed)
    for version in planner.versions:
        registry.note_as_measured(version)
    if planner.last_run:
        digest = DRIVERS[header.method.driver].digest()
        header.earlier = earlier_nights.pairs_from(planner.last_run, header, digest)
    return header


@contextmanager
def open_session(
    planner: Planner, out: Path, *, resume: bool = False, recipe: Recipe | None = None
) -> Iterator[Session]:
    """Begin or resume a run. With `recipe`, the nodes have been asked already."""
    with locked(out):
        if resume and directory.holds_run(out):
            pins = {n: setup.version for n, setup in directory.read_header(out).versions.items()}
            planner = dataclasses.replace(planner, versions=alike.as_begun(planner.versions, pins))
        # This may refuse, which should cost no boot or login.
        earlier = earlier_header(out, planner.draft, planner.versions, resume=resume)
        with planner.connect() as connection:
            header = earlier or _begin(planner, recipe, connection.testbeds[0])
            with RunWriter(out) as writer:
                session = Session(connection, writer, header)
                if header.method.repeats_failures:
                    reopen_transient_failures(session.run)
                yield session
