"""Exit codes, and the errors that reach the user as one message."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    REGRESSION = 1
    USAGE = 2
    FAILED = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


class Concluded(SystemExit):
    """A command's own exit code. An exit with 1 that is not this came from a library."""


class FabdiffError(Exception):
    """An error for the user, whose message names the cause and the fix."""

    exit_code = ExitCode.FAILED


class UsageError(FabdiffError):
    exit_code = ExitCode.USAGE


class NotMeasuredError(Exception):
    """A figure cannot be had. The message is the reason.

    `applies` is false where the cell has no such figure, so that a gate on it is not missed.
    """

    def __init__(self, reason: str | None, *, applies: bool = True) -> None:
        super().__init__(reason)
        self.applies = applies


class NeverMeasuredError(NotMeasuredError):
    """No other trial of this cell on these nodes can give the figure either."""


class MeasuringFailedError(NotMeasuredError):
    """The measuring itself broke, which fails a gate whatever the other trials show."""


def unknown(kind: str, word: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    close = get_close_matches(word, choices, n=1)
    hint = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(choices)}."
    return UsageError(f'{kind} "{word}" is unknown. {hint}')


def choose(kind: str, word: str, known: Iterable[str]) -> str:
    """Return the known name that `word` spells, in any letter case and with - or _."""

    def fold(name: str) -> str:
        return name.strip().lower().replace("-", "_")

    by_fold = {fold(name): name for name in known}
    if fold(word) not in by_fold:
        raise unknown(kind, word.strip().lower(), by_fold.values())
    return by_fold[fold(word)]


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file or flag in front of any usage error raised inside."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
