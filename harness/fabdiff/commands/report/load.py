"""Loading the directory or archive that a user names, to report on it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import UsageError, located
from fabdiff.commands.bisect.directory import holds_bisect, read_state
from fabdiff.commands.bisect.stored import Bisect, BisectedComparison, confirmations, find_bisect
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.stored import History, summaries
from fabdiff.commands.history.timeline import run_directories
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.commands.hunt.stored import Hunt
from fabdiff.commands.report.anonymizer import WHAT_IS_KEPT, Anonymizer
from fabdiff.commands.survey.stored import judged
from fabdiff.report.request import Reportable
from fabdiff.store import archive, excerpt
from fabdiff.store.directory import (
    BISECT_FILE,
    EXCERPT_FILE,
    HEADER_FILE,
    SUMMARY_FILE,
    TRIALS_FILE,
    holds_run,
    read_header,
    read_trials,
    require_trials,
)


@dataclass(frozen=True)
class Opened:
    stored: Reportable
    anonymizer: Anonymizer | None
    remarks: list[str]  # shown to the user, and not put in the report


def load(directory: Path) -> Reportable:
    if holds_bisect(directory):
        return Bisect(directory)
    if not holds_run(directory) and (
        (directory / EXCERPT_FILE).exists() or run_directories(directory)
    ):
        return History(directory)
    header = read_header(directory)
    if header.mode == "hunt":
        return Hunt(directory, header)
    return judged(directory, read_run(directory, header))


def _excerpt(directory: Path) -> object:
    kind: type = HistoryResult
    if holds_run(directory):
        kind = HuntResult if read_header(directory).mode == "hunt" else Result
    return excerpt.read_whole(directory, kind)


def _documents(directory: Path, below: Path = Path()) -> Iterator[tuple[Path, Path, object]]:
    """Yield each file that a report reads, except trials: directory, path in a copy, content."""
    if (directory / EXCERPT_FILE).exists():
        yield directory, below / EXCERPT_FILE, _excerpt(directory)
    if holds_bisect(directory):
        state = read_state(directory)
        yield directory, below / BISECT_FILE, state
        for run in confirmations(directory, state.result) if state.result else ():
            yield from _documents(run, below / run.name)
    elif holds_run(directory):
        yield directory, below / HEADER_FILE, read_header(directory)
    else:
        for name, found in summaries(directory):
            yield directory, Path(name, SUMMARY_FILE), found


def _copy_anonymously(directory: Path, bisect: Path | None, target: Path) -> Anonymizer:
    documents = [*_documents(directory), *(_documents(bisect, Path("bisect")) if bisect else ())]
    if not documents:
        read_header(directory)  # This raises an error that says what is wrong.
    if holds_run(directory):
        require_trials(directory)
    anonymizer = Anonymizer([content for _, _, content in documents])
    for source, relative, content in documents:
        path = target / anonymizer.name(str(relative.parent)) / relative.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(anonymizer.clean(content)))
        if relative.name == HEADER_FILE:
            with path.with_name(TRIALS_FILE).open("wb") as file:
                for trial in read_trials(source):
                    file.write(msgspec.json.encode(anonymizer.clean(trial)) + b"\n")
    return anonymizer


@contextmanager
def open_path(
    path: Path, bisect: Path | None, *, anonymize: bool, with_bisect: bool
) -> Iterator[Opened]:
    """Open a stored result. Anonymizing makes a copy, so that no format can show the original."""
    with tempfile.TemporaryDirectory() as scratch:
        directory, anonymizer, remarks = path, None, []
        if path.is_file() and path.name in archive.OWN_FILES:
            directory = path = path.parent
        elif path.is_file():
            with located(path):
                directory = archive.unpack(path, Path(scratch, "unpacked"))
        is_comparison = holds_run(directory) and read_header(directory).mode == "compare"
        if bisect and not (is_comparison and holds_bisect(bisect)):
            raise UsageError("--bisect must name a bisect's --out, and goes with a comparison.")
        if with_bisect and is_comparison and not bisect and (bisect := find_bisect(directory)):
            remarks += [f"{bisect} is a bisect of these versions."] if directory == path else []
        if (directory / EXCERPT_FILE).exists():
            remarks.append("This archive or pruned run lacks trials, so its results are as stored.")
        if anonymize:
            anonymizer = _copy_anonymously(directory, bisect, directory := Path(scratch, "copy"))
            bisect = bisect and directory / "bisect"
            remarks += [WHAT_IS_KEPT, *anonymizer.own_words.remarks()]
        loaded = load(directory)
        if bisect and isinstance(loaded, Comparison):
            loaded = BisectedComparison(loaded, Bisect(bisect))
        yield Opened(loaded, anonymizer, remarks)
