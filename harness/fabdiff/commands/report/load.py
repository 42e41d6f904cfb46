"""Loading the directory or archive that a user names, to report on it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import UsageError, located
from fabdiff.commands.bisect.directory import holds_bisect
from fabdiff.commands.bisect.stored import Bisect, BisectedComparison, find_bisect
from fabdiff.commands.history.stored import History
from fabdiff.commands.history.timeline import run_directories
from fabdiff.commands.hunt.stored import Hunt
from fabdiff.commands.report import copies
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.commands.survey.stored import judged
from fabdiff.commands.triage.stored import with_triage
from fabdiff.report.request import Reportable
from fabdiff.store import archive
from fabdiff.store.directory import EXCERPT_FILE, holds_run, read_header

_ANONYMIZED = (
    "Anonymized: hosts, users, addresses, paths, commands, unknown variables and programs' output "
    "are replaced or left out. --no-anonymize keeps everything."
)


@dataclass(frozen=True)
class Opened:
    stored: Reportable
    anonymizer: Anonymizer | None
    remarks: list[str]  # shown to the user, and not put in the report


def _holds_history(directory: Path) -> bool:
    if holds_bisect(directory) or holds_run(directory):
        return False
    return (directory / EXCERPT_FILE).exists() or bool(run_directories(directory))


def load(directory: Path, bisect: Path | None = None, *, is_written_up: bool = False) -> Reportable:
    if holds_bisect(directory):
        return Bisect(directory)
    if _holds_history(directory):
        return History(directory)
    header = read_header(directory)
    if header.mode == "hunt":
        stored: Reportable = Hunt(directory, header)
    else:
        comparison = judged(directory, read_run(directory, header))
        stored = BisectedComparison(comparison, Bisect(bisect)) if bisect else comparison
    return with_triage(stored, directory) if is_written_up else stored


def _load_copy(
    directory: Path, bisect: Path | None, scratch: Path, *, is_written_up: bool
) -> tuple[Anonymizer, Reportable]:
    if _holds_history(directory):
        return copies.anonymous_history(History(directory))
    sources = {"run": directory} | ({"bisect": bisect} if bisect else {})
    anonymizer, copied = copies.copy_runs(sources, scratch)
    return anonymizer, load(copied["run"], copied.get("bisect"), is_written_up=is_written_up)


@contextmanager
def open_path(
    path: Path,
    bisect: Path | None,
    *,
    anonymize: bool,
    with_bisect: bool,
    is_written_up: bool = False,
) -> Iterator[Opened]:
    """Open a stored result. Anonymizing makes a copy, so that no format can show the original."""
    with tempfile.TemporaryDirectory() as scratch:
        directory, remarks = path, []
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
        if (directory / archive.NOTICE_FILE).exists() and not anonymize:
            remarks.append("This archive was anonymized: words such as host-1 are stand-ins.")
        if anonymize:
            anonymizer, stored = _load_copy(
                directory, bisect, Path(scratch, "copy"), is_written_up=is_written_up
            )
            yield Opened(stored, anonymizer, [*remarks, _ANONYMIZED, *anonymizer.remarks()])
        else:
            yield Opened(load(directory, bisect, is_written_up=is_written_up), None, remarks)
