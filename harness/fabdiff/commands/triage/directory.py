"""A triage's directory, which lies in its run's: `triage.json`, and a folder for each finding."""

from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.commands.triage.result import FORMAT, TriageResult
from fabdiff.store.directory import TRIAGE_FILE
from fabdiff.store.stamped import read_stamped, write_stamped

NAME = "triage"


def read_triage(run: Path) -> TriageResult | None:
    path = run / NAME / TRIAGE_FILE
    return read_stamped(path, TriageResult, FORMAT) if path.exists() else None


def save_triage(run: Path, result: TriageResult) -> None:
    write_stamped(run / NAME / TRIAGE_FILE, result)


def require_no_links(run: Path) -> None:
    """A stranger's link could lead our writing and deleting anywhere."""
    own = run / NAME
    if link := next((path for path in (own, *own.rglob("*")) if path.is_symlink()), None):
        raise UsageError(f"{link} is a link. Remove it, or all of {own}.")
