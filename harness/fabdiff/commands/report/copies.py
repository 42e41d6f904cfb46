"""Anonymized copies of stored results. A report that is made from one cannot show the original."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.commands.bisect.directory import holds_bisect, read_state
from fabdiff.commands.bisect.stored import confirmations
from fabdiff.commands.history import document
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.history.stored import History
from fabdiff.commands.history.timeline import Timeline
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.commands.triage import directory as triage
from fabdiff.model.metrics import Metric
from fabdiff.model.privacy import Public
from fabdiff.report.packing import lines_of_trials
from fabdiff.store import excerpt
from fabdiff.store.directory import (
    BISECT_FILE,
    EXCERPT_FILE,
    HEADER_FILE,
    TRIAGE_FILE,
    TRIALS_FILE,
    read_header,
    require_trials,
)


def _files(directory: Path, target: Path) -> Iterator[tuple[Path, Path, object]]:
    """Yield each file that a report reads, except trials: its directory, its copy, its content."""
    if holds_bisect(directory):
        state = read_state(directory)
        yield directory, target / BISECT_FILE, state
        for run in confirmations(directory, state.result) if state.result else ():
            yield from _files(run, target / run.name)
        return
    header = read_header(directory)
    yield directory, target / HEADER_FILE, header
    if found := triage.read_triage(directory):
        yield directory, target / triage.NAME / TRIAGE_FILE, found
    if (directory / EXCERPT_FILE).exists():
        kind = HuntResult if header.mode == "hunt" else Result
        yield directory, target / EXCERPT_FILE, excerpt.read_whole(directory, kind)


def copy_runs(
    sources: Mapping[str, Path], scratch: Path, also: Sequence[object] = ()
) -> tuple[Anonymizer, dict[str, Path]]:
    """Copy runs, hunts and bisects into `scratch`, and give the copies by the keys of `sources`.

    `also` has further structs that are to get the same stand-ins.
    """
    files = []
    for key, directory in sources.items():
        if not holds_bisect(directory):
            read_header(directory)  # This says best what is wrong with a directory that has no run.
            require_trials(directory)
        files += [(key, *file) for file in _files(directory, Path())]
    anonymizer = Anonymizer([*also, *(content for *_, content in files)])
    # A series names a run after its directory.
    copies = {
        key: scratch / key / anonymizer.name(directory.resolve().name)
        for key, directory in sources.items()
    }
    for key, source, relative, content in files:
        path = copies[key] / anonymizer.name(str(relative.parent)) / relative.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(anonymizer.clean(content)))
        if relative.name == HEADER_FILE:
            with path.with_name(TRIALS_FILE).open("wb") as file:
                file.writelines(lines_of_trials(source, anonymizer.clean))
    return anonymizer, copies


class HistoryTexts(msgspec.Struct):
    """All the text of a history. Its figures need no copy, which would be slow over years."""

    labels: dict[Public, Public]  # by the cell's id
    machines: list[Annotated[dict[str, str], "facts"]]
    methods: list[Annotated[dict[str, str], "facts"]]
    metrics: dict[Public, Metric]
    result: HistoryResult


def texts_of(history: History) -> HistoryTexts:
    timeline = history.timeline or Timeline(history.directory)
    return HistoryTexts(
        timeline.labels, timeline.machines, timeline.methods, timeline.metrics, history.result
    )


def copy_history(history: History, anonymizer: Anonymizer) -> History:
    """Copy a history in memory. `anonymizer` must have been given texts_of() this history."""
    texts, hidden = anonymizer.clean(texts_of(history)), copy.copy(history)
    hidden.result = texts.result
    hidden.result.headline = document.headline(hidden.result)
    if timeline := history.timeline:
        ids = dict(zip(timeline.labels, texts.labels, strict=True))
        hidden.timeline = dataclasses.replace(
            timeline,
            nights=list(map(anonymizer.clean, timeline.nights)),
            machines=texts.machines,
            methods=texts.methods,
            metrics=texts.metrics,
            labels=texts.labels,
            tracks={ids[cell_id]: tracks for cell_id, tracks in timeline.tracks.items()},
            notes=texts.result.notes,
        )
        hidden.timeline.summary = functools.lru_cache(timeline.summary.cache_info().maxsize)(
            lambda index: anonymizer.clean(timeline.summary(index))
        )
        hidden.cell_id = history.cell_id and ids[history.cell_id]
    return hidden


def anonymous_history(history: History) -> tuple[Anonymizer, History]:
    anonymizer = Anonymizer([texts_of(history)])
    return anonymizer, copy_history(history, anonymizer)
