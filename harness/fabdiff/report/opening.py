"""From the path that a user names to something to report on."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fabdiff.bisect.directory import holds_bisect, read_state
from fabdiff.errors import UsageError, located
from fabdiff.history import summary
from fabdiff.report import archive, packing, stored
from fabdiff.report.anonymizer import Anonymizer
from fabdiff.store import excerpt
from fabdiff.store.directory import (
    BISECT_FILE,
    HEADER_FILE,
    TRIALS_FILE,
    holds_run,
    read_header,
    read_stamped,
    read_trials,
)


@dataclass(frozen=True)
class Opened:
    stored: stored.Stored
    anonymizer: Anonymizer | None
    remarks: list[str]  # for the user, and not for the report


def _documents(directory: Path, below: Path = Path()) -> Iterator[tuple[Path, Path, Any]]:
    """All that a report reads but trials: its directory, its path in a copy, and its content."""
    if (directory / excerpt.FILE).exists():
        content = read_stamped(directory / excerpt.FILE, dict[str, Any], excerpt.FORMAT)
        yield directory, below / excerpt.FILE, content
    if holds_bisect(directory):
        state = read_state(directory)
        yield directory, below / BISECT_FILE, state
        for run in packing.confirmations(directory, state.result) if state.result else ():
            yield from _documents(run, below / run.name)
    elif holds_run(directory):
        yield directory, below / HEADER_FILE, read_header(directory)
    else:
        for name, found in packing.summaries(directory):
            yield directory, Path(name, summary.FILE), found


def _copy_anonymously(directory: Path, bisect: Path | None, target: Path) -> Anonymizer:
    documents = [*_documents(directory), *(_documents(bisect, Path("bisect")) if bisect else ())]
    if not documents:
        read_header(directory)  # It says what is wrong.
    contents = [msgspec.json.decode(msgspec.json.encode(content)) for _, _, content in documents]
    anonymizer = Anonymizer(contents)
    for (source, relative, _), content in zip(documents, contents, strict=True):
        path = target / anonymizer.text(str(relative.parent)) / relative.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(anonymizer.json(content)))
        if relative.name == HEADER_FILE:
            with path.with_name(TRIALS_FILE).open("wb") as file:
                for trial in map(msgspec.to_builtins, read_trials(source)):
                    file.write(msgspec.json.encode(anonymizer.json(trial)) + b"\n")
    return anonymizer


@contextmanager
def open_path(
    path: Path, bisect: Path | None, *, anonymize: bool, find_bisect: bool
) -> Iterator[Opened]:
    """Anonymizing makes a copy first, so that no format can show what it replaced."""
    with tempfile.TemporaryDirectory() as scratch:
        directory, anonymizer, remarks = path, None, []
        if path.is_file():
            (directory := Path(scratch, "unpacked/run")).mkdir(parents=True)
            with located(path):
                archive.unpack(path, directory)
        is_comparison = holds_run(directory) and read_header(directory).mode == "compare"
        if bisect and not (is_comparison and holds_bisect(bisect)):
            raise UsageError("--bisect must name a bisect's --out, and goes with a comparison.")
        if (
            find_bisect
            and is_comparison
            and not bisect
            and (bisect := stored.find_bisect(directory))
        ):
            remarks += [f"{bisect} is a bisect of these versions."] if directory == path else []
        if (directory / excerpt.FILE).exists():
            remarks.append("This archive lacks trials, so its results are as they were stored.")
        if anonymize:
            anonymizer = _copy_anonymously(directory, bisect, directory := Path(scratch, "copy"))
            bisect = bisect and directory / "bisect"
        loaded = stored.load(directory)
        if bisect and isinstance(loaded, stored.Comparison):
            loaded.bisect = stored.Bisect(bisect)
        yield Opened(loaded, anonymizer, remarks)
