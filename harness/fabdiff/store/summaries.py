"""Reading and writing a run's `summary.json`."""

from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.base.paths import write_atomically
from fabdiff.model.summary import SUMMARY_FORMAT, Summary
from fabdiff.store import format_1
from fabdiff.store.directory import SUMMARY_FILE, TRIALS_FILE, holds_run, read_header


def _commit_in_header(run: Path) -> str | None:
    with suppress(UsageError):
        header = read_header(run)
        return header.versions[header.sides[1].client].version.git_commit
    return None


def trials_bytes(run: Path) -> int:
    return (run / TRIALS_FILE).stat().st_size if (run / TRIALS_FILE).exists() else 0


def write_summary(run: Path, summary: Summary) -> None:
    with suppress(OSError):  # In a read-only directory, the summary is just computed again.
        write_atomically(run / SUMMARY_FILE, msgspec.json.encode(summary))


def read_summary(run: Path) -> Summary | None:
    """Return None if the summary is missing, damaged, or older than the trials."""

    def alongside_better() -> str:
        return read_header(run).config.alongside_better if holds_run(run) else "less"

    with suppress(OSError, ValueError):
        content = (run / SUMMARY_FILE).read_bytes() if (run / SUMMARY_FILE).is_file() else b""
        summary = msgspec.json.decode(content, type=Summary)
        if summary.format == 1:
            summary = format_1.upgrade_summary(summary, alongside_better)
            summary.commit = _commit_in_header(run)
        described = {metric.name for metric in summary.metrics}
        is_whole = all(gates.keys() <= described for gates in summary.cells.values())
        is_fresh = trials_bytes(run) in (summary.trials_bytes, 0)
        if summary.format == SUMMARY_FORMAT and is_whole and is_fresh:
            return summary
    return None
