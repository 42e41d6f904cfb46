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
    """Its message names the cause and the fix."""

    exit_code = ExitCode.FAILED


class UsageError(FabdiffError):
    exit_code = ExitCode.USAGE


def unknown(kind: str, word: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    close = get_close_matches(word, choices, n=1)
    hint = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(choices)}."
    return UsageError(f'{kind} "{word}" is unknown. {hint}')


def choose(kind: str, word: str, known: Iterable[str]) -> str:
    """The known name that `word` spells, in any letter case and with - or _."""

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


def last_lines(output: str | bytes | bytearray, count: int = 8) -> str:
    text = output if isinstance(output, str) else output.decode(errors="replace")
    return "\n".join([line[:300] for line in text.splitlines() if line.strip()][-count:])


def printable(text: str) -> str:
    """A peer's output, or a stranger's run, must not steer the reader's terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
