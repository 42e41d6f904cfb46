"""Making a run of output that was saved without fabdiff."""

import glob
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from fabdiff import __version__
from fabdiff.base.errors import UsageError, located
from fabdiff.base.paths import expanded
from fabdiff.base.textfiles import read_text
from fabdiff.commands.report import saved_sides
from fabdiff.model.experiment import IMPORTED, Method, Rules, Side
from fabdiff.model.hosts import Host
from fabdiff.model.outputs import formats
from fabdiff.model.outputs.reader import Output
from fabdiff.model.outputs.reading import Reading
from fabdiff.model.program import Program
from fabdiff.model.program_cells import starts_of, wrong_data_in
from fabdiff.model.program_matrix import (
    Pilot,
    ProgramMatrix,
    add_metrics,
    left_out_of,
    matrix_of,
    not_judged,
)
from fabdiff.model.program_rows import as_rows, named
from fabdiff.model.run import Benchmark, Header, Setup
from fabdiff.model.settings import Settings
from fabdiff.model.trial import WRONG_DATA, RankRecord, Trial
from fabdiff.model.version import Version
from fabdiff.store.directory import RunWriter

_MOST_FILES = 1000
_UNKNOWN = "unknown"


def files_named(patterns: Sequence[str]) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        path = expanded(pattern)
        inside = (
            (one for one in path.iterdir() if not one.name.startswith(".")) if path.is_dir() else ()
        )
        matches = [] if path.exists() else map(Path, glob.glob(str(path)))  # noqa: PTH207
        found = sorted(one for one in (*inside, *matches) if one.is_file())
        if not found and path.is_dir():
            raise UsageError(f"{path} holds no file. Name the saved output.")
        files += found or [path]
    if files[_MOST_FILES:]:
        raise UsageError(f"{len(files):,} files are over the limit of {_MOST_FILES:,}. Name fewer.")
    return files


def _advice(output: Output, program: Program) -> str:
    if any(metric.pattern for metric in program.own_metrics()):
        return "No pattern of --metric matches a plain number in it. Check the pattern."
    return " ".join(not_judged(left_out_of([output], program))) or (
        f"Its format is none of {', '.join(formats.NAMES)}. Check the file, or give --metric."
    )


def _read(files: Sequence[Path], program: Program) -> Output:
    """Read one version's files as one output."""
    whole = Output()
    for file in files:
        with located(file):
            output = program.read([read_text(file)])
            output.require_sound()
            if not any(one.figures or one.is_wrong for one in output.readings):
                raise UsageError(
                    f"it has no figures that can be judged. {_advice(output, program)}"
                )
        whole.readings += output.readings
        whole.other_lines += output.other_lines
        whole.other_formats |= output.other_formats
    return whole


def _require_two_sets(base: Sequence[Path], new: Sequence[Path]) -> None:
    of_base = {file.resolve() for file in base}
    if shared := next((file for file in new if file.resolve() in of_base), None):
        raise UsageError(
            f"{shared} is in both --base and --new. If it has the output of both versions, split "
            "it into a file for each; or else narrow the patterns."
        )


def _samples(readings: Sequence[Reading]) -> list[list[Reading]]:
    """Each time that a row comes again, in the same file or the next, is a further sample."""
    seen, samples = Counter[object](), defaultdict(list)
    number = 0
    for one in readings:
        keys = [(one.test, one.size, metric.name) for metric in one.figures]
        number = max((seen[key] for key in keys), default=number)
        for key in keys:
            seen[key] = number + 1
        samples[number].append(one)
    return list(samples.values())


def _trial(matrix: ProgramMatrix, side: str, number: int, readings: Sequence[Reading]) -> Trial:
    first, rows = matrix.cells[0], list(as_rows(readings))
    trial = Trial(
        cell=first.id, side=side, kind="timing", round=number, status="ok", started=0, seconds=0
    )
    trial.rows, trial.client, trial.server = rows, RankRecord(status="ok"), RankRecord(status="ok")
    if reason := wrong_data_in(rows, matrix.cells):
        trial.status, trial.failure, trial.reason = "failed", WRONG_DATA, reason
    return trial


def _setup(name: str) -> Setup:
    version = Version(
        name=name, source=IMPORTED, release=_UNKNOWN, library="", sha256="", include_dir=""
    )
    return Setup(version=version, compiler="")


def write_run(directory: Path, patterns: Mapping[str, Sequence[str]], program: Program) -> None:
    """`patterns` has each version's files by its name, the base's first."""
    files = [files_named(given) for given in patterns.values()]
    base, new = (_read(of_side, program) for of_side in files)
    _require_two_sets(*files)
    if not any(one.figures for one in base.readings):
        raise UsageError("--base has no figures: its program says that its data was wrong.")
    saved_sides.convert_units(base, new)
    saved_sides.drop_lone_title(base, new)
    programs = {"output": program}
    (start,) = starts_of(programs)
    differing = saved_sides.differing_settings(base, new)
    matrix = matrix_of(
        [Pilot(start, [base], 1, of_other_version=new, differing=differing)], programs
    )
    keys = matrix.cells[0].workload.layout.keys
    rows = [named(side.readings, keys) for side in (base, new)]
    saved_sides.require_same_tests(*rows)
    add_metrics(dict(matrix.metrics), rows[1])
    samples = dict(zip(patterns, map(_samples, rows), strict=True))
    header = Header(
        fabdiff=__version__,
        command=["fabdiff", "report"],
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        on="local",
        emulated=False,
        seed=0,
        config=Settings(counting=False),
        cells=[cell.values for cell in matrix.cells],
        sides=[Side(name, name, name) for name in samples],
        versions={name: _setup(name) for name in samples},
        hosts=[Host(name="a machine that the files do not name")],
        benchmarks=[Benchmark()],
        method=Method(
            driver=IMPORTED,
            rules=Rules(is_paired=False),
            windows=dict.fromkeys(matrix.gates, 1),
            gates=matrix.gates,
        ),
        catalogue=matrix.cells[0].catalogue.part(programs),
        metrics=list(matrix.metrics.values()),
    )
    with RunWriter(directory) as writer:
        writer.write_header(header)
        for name, of_version in samples.items():
            for number, readings in enumerate(of_version):
                writer.append(_trial(matrix, name, number, readings))
