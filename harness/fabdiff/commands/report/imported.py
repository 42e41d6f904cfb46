"""Making a run of output that was saved without fabdiff."""

import glob
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from fabdiff import __version__
from fabdiff.base.errors import UsageError, located
from fabdiff.base.textfiles import read_text
from fabdiff.model import outputs
from fabdiff.model.hosts import Host
from fabdiff.model.outputs import Reading
from fabdiff.model.program import Program
from fabdiff.model.program_cells import starts_of
from fabdiff.model.program_rows import Pilot, as_rows, matrix_of
from fabdiff.model.run import IMPORTED, Header, Method, Setup, Side
from fabdiff.model.settings import Settings
from fabdiff.model.trial import RankRecord, Trial
from fabdiff.model.version import Version
from fabdiff.store.directory import RunWriter

_MOST_FILES = 1000
_UNKNOWN = "unknown"


def files_named(patterns: Sequence[str]) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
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


def _samples(files: Sequence[Path], program: Program) -> Iterator[list[Reading]]:
    """Each file is a sample, and so is each further time that it has the same rows."""
    for file in files:
        with located(file):
            outputs.require_some(readings := outputs.read(read_text(file), program))
        seen, repeats = Counter[object](), defaultdict(list)
        for one in readings:
            repeats[seen[key := (one.test, one.size, *one.figures)]].append(one)
            seen[key] += 1
        yield from repeats.values()


def _setup(name: str) -> Setup:
    version = Version(
        name=name, source=IMPORTED, release=_UNKNOWN, library="", sha256="", include_dir=""
    )
    return Setup(version=version, compiler="")


def write_run(directory: Path, patterns: Mapping[str, Sequence[str]], program: Program) -> None:
    """`patterns` has each version's files by its name, the base's first."""
    samples = {
        name: list(_samples(files_named(given), program)) for name, given in patterns.items()
    }
    programs = {"output": program}
    (start,) = starts_of(programs)
    base, *_ = samples.values()
    matrix = matrix_of([Pilot(start, [one for sample in base for one in sample], 1)], programs)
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
        benchmarks=[None],
        method=Method(driver=IMPORTED, windows=dict.fromkeys(matrix.gates, 1), gates=matrix.gates),
        catalogue=matrix.cells[0].catalogue.part(programs),
        metrics=list(matrix.metrics.values()),
    )
    with RunWriter(directory) as writer:
        writer.write_header(header)
        for name, of_version in samples.items():
            for number, readings in enumerate(of_version):
                trial = Trial(
                    cell=matrix.cells[0].id,
                    side=name,
                    kind="timing",
                    round=number,
                    status="ok",
                    started=0,
                    seconds=0,
                    rows=as_rows(readings),
                )
                trial.client = trial.server = RankRecord(status="ok")
                writer.append(trial)
