"""What goes into an archive, and what is left out first when it must be small.

Every packing gives the same verdict tables as the directory that it came from.
"""

from collections.abc import Callable, Container, Iterator
from pathlib import Path

import msgspec

from fabdiff.analysis.explain.settings import DEFAULT_IN_HELP
from fabdiff.model.trial import Trial
from fabdiff.store.archive import Packing
from fabdiff.store.directory import (
    HEADER_FILE,
    TRIALS_FILE,
    read_header,
    read_trials,
)

# No trial compresses to fewer bytes than this.
LEAST_TRIAL_BYTES = 50
_TORN_LINE = b'{"cell":'


def packed_header(directory: Path, *, brief: bool = True) -> dict[str, bytes]:
    """Pack the header. `brief` cuts each variable's help to the default, for explanations."""
    header = read_header(directory)
    if brief:
        for setup in header.versions.values():
            found = {k: DEFAULT_IN_HELP.search(text or "") for k, text in setup.parameters.items()}
            setup.parameters = {name: match[0] if match else None for name, match in found.items()}
    return {HEADER_FILE: msgspec.json.encode(header)}


def lines_of_trials(directory: Path, change: Callable[[Trial], Trial | None]) -> Iterator[bytes]:
    """Rewrite a run's trials. One that was cut short stays so, lest a copy look complete."""
    torn: list[bytes] = []
    for trial in read_trials(directory, on_torn=lambda: torn.append(_TORN_LINE)):
        if changed := change(trial):
            yield msgspec.json.encode(changed) + b"\n"
    yield from torn


def packed_trials(
    directory: Path,
    whole: Callable[[Trial], bool] = lambda trial: False,
    cells: Container[str] | None = None,
) -> dict[str, bytes]:
    """Pack the trials. Those not kept `whole` lose what no table needs: most of their bytes."""

    def trimmed(trial: Trial) -> Trial | None:
        if cells is not None and trial.cell not in cells:
            return None
        trial.files = []  # An archive holds no files that trials kept.
        if whole(trial):
            return trial
        for record in filter(None, trial.records()):
            record.series, trial.stacks = [], None
            for latency in filter(None, (record.latency, record.clients_latency)):
                latency.buckets = []
        return trial

    return {TRIALS_FILE: b"".join(lines_of_trials(directory, trimmed))}


def packed_whole(directory: Path) -> Packing:
    return Packing(
        packed_header(directory, brief=False) | packed_trials(directory, lambda trial: True),
        "every trial",
    )
