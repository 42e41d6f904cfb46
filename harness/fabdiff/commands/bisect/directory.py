"""A bisect's directory: `bisect.json`, beside the runs that it made."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.model.privacy import Clause, Name
from fabdiff.store.directory import BISECT_FILE, holds_run, locked
from fabdiff.store.stamped import read_stamped, write_stamped

FORMAT = 1


class State(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    # The flags that must be the same for the bisect to be resumed.
    question: Annotated[list[str], "argv"]
    seconds: float = 0
    skipped: dict[Name, Clause] = {}
    result: BisectResult | None = None


def holds_bisect(directory: Path) -> bool:
    return (directory / BISECT_FILE).exists()


def read_state(directory: Path) -> State:
    return read_stamped(directory / BISECT_FILE, State, FORMAT)


def save_state(directory: Path, state: State) -> None:
    write_stamped(directory / BISECT_FILE, state)


def _starting_state(directory: Path, question: list[str], resume: bool) -> State:
    if not holds_bisect(directory) and not holds_run(directory):
        return State(question=question)
    if holds_run(directory) or {*(state := read_state(directory)).question} != {*question}:
        raise UsageError(f"{directory} holds another run. Choose another --out.")
    if not resume:
        raise UsageError(f"{directory} already holds this bisect. Add --resume to go on with it.")
    # What made a revision unusable may have been fixed, so each is tried again.
    state.result, state.skipped = None, {}
    return state


@contextmanager
def hold(directory: Path, question: list[str], *, resume: bool) -> Iterator[State]:
    with locked(directory):
        yield _starting_state(directory, question, resume)
