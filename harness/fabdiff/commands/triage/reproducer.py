"""A program that shows a finding with no fabdiff. It is offered only once it has been seen to."""

import dataclasses
import logging
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fabdiff.base.compiler import compiler
from fabdiff.base.errors import FabdiffError
from fabdiff.base.paths import write_atomically
from fabdiff.base.subprocesses import output_of
from fabdiff.base.units import format_number
from fabdiff.commands.triage.c_source import Source, source_of
from fabdiff.commands.triage.case import Case
from fabdiff.commands.triage.measuring import Repeater, Work, repeating
from fabdiff.model.metrics import COLLAPSE_RATE, FAILURE_RATE
from fabdiff.model.program import Program
from fabdiff.versions import benchmark
from fabdiff.versions.install import numbers_in

FILE = "repro.c"
_MOST_PAIRS, _MOST_PAIRS_OF_A_HUNT = 40, 300
_PORTS = range(20000, 30000)  # below those that Linux hands out
# By workload and type of endpoint, the program of fabtests that does much the same.
_FABTESTS = {
    ("pingpong", "msg"): "fi_msg_pingpong",
    ("pingpong", "rdm"): "fi_rdm_pingpong",
    ("stream", "msg"): "fi_msg_bw",
    ("tagged", "rdm"): "fi_rdm_tagged_bw",
    ("tagged-pingpong", "rdm"): "fi_rdm_tagged_pingpong",
    ("atomic", "rdm"): "fi_rdm_atomic",
    ("counter", "rdm"): "fi_rdm_cntr_pingpong",
    ("multirecv", "rdm"): "fi_multi_recv",
}


@dataclass(frozen=True)
class Reproducer:
    path: Path
    source: str
    shows: str


def _compile(case: Case, source: Path) -> Path:
    """Build against the older version, whose programs run on the newer."""
    versions = [*case.side(case.good)[1], case.bad]
    older = min(versions, key=lambda version: numbers_in(version.release))
    library = benchmark.preloads_in(str(benchmark.directory_of(older)))[-1]
    flags = [f"-I{older.include_dir}", "-Wl,--allow-shlib-undefined"]
    program = source.with_suffix("")
    program.unlink(missing_ok=True)
    output_of(
        [*compiler()[0], *flags, source, library, "-o", program], problem="it did not compile"
    )
    return program


def _what_it_shows(case: Case, source: Source, repeater: Repeater) -> str:
    good, bad, sample = repeater.good, repeater.bad, repeater.ends
    bad += " (client:server)" if case.kept else ""
    if repeater.rate:
        fewer, more = (int(hits.sum()) for hits in repeater.rate.hits(sample))
        what = f"prints a far higher {source.figure} in" if source.figure else "fails"
        return f"It {what} {more} of {len(sample)} starts on {bad}, and {fewer} on {good}."
    base, new = (format_number(float(np.median(side))) for side in (sample.base, sample.new))
    emulated = " (emulated)" if repeater.trials.experiment.emulated else ""
    return f"It prints {source.figure} {base} on {good}, and {new} on {bad}{emulated}."


def make(case: Case, work: Work) -> Reproducer:
    """Write, compile and run the program, or raise FabdiffError."""
    source = source_of(case)
    work.directory.mkdir(parents=True, exist_ok=True)
    write_atomically(path := work.directory / FILE, source.text.encode())
    program, port = shlex.quote(str(_compile(case, path).absolute())), secrets.choice(_PORTS)
    figure, gate = source.figure, case.lead.metrics.get(case.finding.metric or "")
    own = Program(
        run=f'{program} client "$SERVER" {port}',
        server=f'{program} server "$SERVER" {port}',
        metrics=[rf"{figure}:less={figure} (\S+)"] if figure else [],
    )
    is_rare = case.finding.metric == COLLAPSE_RATE
    settings = case.on_the_same_nodes(
        programs={"reproducer": own},
        gates=[COLLAPSE_RATE if is_rare else figure or FAILURE_RATE],
        factor=case.settings.factor,
        margin=gate.margin if gate else case.settings.margin,
        trials=_MOST_PAIRS_OF_A_HUNT if is_rare else _MOST_PAIRS,
    )
    logging.disable(logging.WARNING)  # What is said of a user's program would only puzzle here.
    try:
        with repeating(dataclasses.replace(case, settings=settings), work.within(str(port))) as run:
            return Reproducer(path, source.text, _what_it_shows(case, source, run))
    except FabdiffError as error:
        path.unlink()
        raise FabdiffError(f"a plain program did not show it: {error}") from None
    finally:
        logging.disable(logging.NOTSET)


def nearest(case: Case) -> list[list[str]]:
    """Give a server's command and each client's, of fabtests or else of the benchmark alone."""
    if case.is_a_program:
        return []
    cell, values = case.cell, case.cell.values
    if program := _FABTESTS.get((cell.workload.name, str(values["endpoint"]))):
        server = [program, "-p", str(values["provider"]), "-S", str(values["size"])]
        return [server, [*server, "SERVER"]]
    flags = [f"--{axis.replace('_', '-')}={v}" for axis, v in cell.changed.items()]
    clients = (["--connect=SERVER:7777", f"--rank={rank}"] for rank in range(1, cell.ranks))
    return [[benchmark.BENCH, *role, *flags] for role in (["--listen=SERVER:7777"], *clients)]
