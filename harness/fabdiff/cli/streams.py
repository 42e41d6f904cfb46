"""Standard streams whose loss ends no run."""

import errno
import io
import locale
import os
import sys
from typing import Any, TextIO

# The reader has gone: a closed pipe, or a terminal that hung up.
_UNREAD = (errno.EPIPE, errno.EIO)


class _Output(io.FileIO):
    """Discards all that follows a failed write. Only a result that could not be saved raises."""

    _is_lost = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._is_lost else super().write(data)
        except OSError as error:
            self._is_lost = True
            if self.fileno() == 1 and error.errno not in _UNREAD:
                raise OSError(error.errno, error.strerror, "standard output") from None
            return len(data)


def _reopened(descriptor: int, stream: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(descriptor, "w", closefd=False)),
        encoding=stream.encoding if stream else locale.getencoding(),
        errors="replace",
        line_buffering=True,
    )


def prepare() -> None:
    # A closed descriptor gets /dev/null, or the next file that is opened would take its place.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout, sys.stderr = _reopened(1, sys.stdout), _reopened(2, sys.stderr)
