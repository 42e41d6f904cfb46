"""What a format that prints tables has to provide."""

import re
from collections.abc import Sequence

from fabdiff.model.outputs.reading import Reading, is_number

_MARKUP = re.compile(r"[*`|]")


def words_in(line: str) -> list[str]:
    """Split a row, which a mail or an issue may have made bold or ruled."""
    return _MARKUP.sub(" ", line).split()


def columns_in(line: str, columns: Sequence[str]) -> dict[str, str]:
    """Give a row's words by column, or nothing if it has more or fewer. A remark may follow it."""
    words = words_in(line)
    rest = words[len(columns) :]
    if len(words) < len(columns) or (rest and is_number(rest[0])):
        return {}
    return dict(zip(columns, words, strict=False))


def size_in(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,15}", text) else None


class Table:
    """An instance sees the lines of one rank in order, and keeps what it needs of their titles.

    Its rows run from one of its headings to the next heading of any format.
    """

    name: str

    def is_heading(self, line: str) -> bool:
        """Take note of a line that is no row, and say whether this format's rows follow it."""
        return False

    def row(self, line: str) -> Reading | None:
        """Read a line below this format's heading."""
        return None

    def lone_row(self, line: str) -> Reading | None:
        """Read a line that needs no heading."""
        return None
