"""Holding a nightly's directory for one night, so that no ending leaves an old verdict on show."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.nightly import site
from fabdiff.commands.nightly.reports import has_reports, write_unfinished
from fabdiff.store.directory import locked

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


@contextmanager
def _disk_faults_fail_the_night(directory: Path) -> Iterator[None]:
    """Turn a full or broken disk into exit 3, even where it was worded as a usage error."""
    try:
        yield
    except (OSError, UsageError) as error:
        cause: BaseException | None = error
        while cause and not (isinstance(cause, OSError) and cause.errno in _DISK_FAULTS):
            cause = cause.__context__
        if not isinstance(cause, OSError):
            raise
        raise FabdiffError(
            f"cannot write {cause.filename or directory}: {cause.strerror}. Make room, as with "
            "`fabdiff prune`, and repeat the command."
        ) from None


def _show_unfinished(directory: Path, failure: str, *, anonymize: bool) -> None:
    """Say that the night has no verdict. If that cannot be written, take the front page down."""
    try:
        write_unfinished(directory, failure, anonymize=anonymize)
    except OSError:
        (directory / site.FOLDER / "index.html").unlink(missing_ok=True)
        raise


@contextmanager
def tonights_directory(directory: Path, *, anonymize: bool = True) -> Iterator[None]:
    """Lock the directory for a night. However that ends, `reports/latest` describes it."""
    with _disk_faults_fail_the_night(directory), locked(directory, "--dir"):
        if had_reports := has_reports(directory):
            _show_unfinished(
                directory, "It is still running, or it was killed.", anonymize=anonymize
            )
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            # A first command that is mistyped should leave nothing behind.
            if had_reports or not isinstance(error, UsageError):
                is_ours = isinstance(error, FabdiffError)
                failure = str(error) if is_ours else f"It ended in {error!r}."
                with suppress(OSError):
                    _show_unfinished(directory, failure, anonymize=anonymize)
            raise
