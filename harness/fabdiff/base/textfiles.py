"""Small text files that people write: configs, hints and tables of CPUs."""

import io
import tomllib
from pathlib import Path
from typing import Any

from fabdiff.base.errors import UsageError

MAX_BYTES = 2**20
# For a file with no byte order mark. The second is Windows' code page, with every byte defined.
_ENCODINGS = ["utf-8", "sloppy-windows-1252"]


def read_text(path: Path) -> str:
    """Read a file as editors save it: UTF-8, UTF-16 or Windows' code page, with any newline."""
    import ftfy.bad_codecs  # noqa: F401 - registers the code page
    from bs4 import UnicodeDammit

    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{error.strerror}. Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise UsageError("larger than the limit of 1 MiB. Is this the right file?")
    text = UnicodeDammit(raw, user_encodings=_ENCODINGS).unicode_markup or ""
    if not text.strip():
        raise UsageError("the file is empty. Is this the right one?")
    return io.StringIO(text, newline=None).read()


def parse_toml(text: str, fix: str) -> dict[str, Any]:
    """Parse TOML, allowing the no-break spaces that pasting from a web page brings."""
    try:
        return tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"not TOML: {error}. {fix}") from None
