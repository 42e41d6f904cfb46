"""What `fabdiff prune` does: deleting what old nights no longer need for their verdicts."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fabdiff.analysis.judging import result_of
from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import UsageError
from fabdiff.base.paths import write_atomically
from fabdiff.base.text import plural
from fabdiff.base.units import format_number
from fabdiff.commands.compare.stored import with_shown_metrics_only
from fabdiff.commands.history.timeline import summary_of
from fabdiff.commands.nightly import site
from fabdiff.commands.nightly.state import RUNS, State, night_order, read_nightly
from fabdiff.store import excerpt
from fabdiff.store.directory import EXCERPT_FILE, FILES_FOLDER, TRIALS_FILE, locked
from fabdiff.store.summaries import read_summary

_OF_A_RUN = (TRIALS_FILE, FILES_FOLDER, "charts")
_OF_REPORTS = ("night.html", "night.json", "baseline.csv", "junit.xml", "history.txt")


class Pruned(msgspec.Struct, kw_only=True):
    """This is the JSON of `prune --json`."""

    format: int = 1
    dry_run: bool
    nights: list[str] = []
    freed_bytes: int = 0  # a dry run does not subtract the results that would be written
    notes: list[str] = []

    def render(self) -> str:
        amount = f"{format_number(self.freed_bytes)}B from {plural(len(self.nights), 'night')}"
        done = f"Would free up to {amount}." if self.dry_run else f"Freed {amount}."
        lines = [done if self.nights else "There is nothing to prune."]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes), ""])


def _size(path: Path) -> int:
    below = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
    return sum(one.lstat().st_size for one in (path, *below))


def _is_inside(path: Path, directory: Path) -> bool:
    """A link may lead to files that are not the nightly's."""
    return path.is_dir() and path.resolve() == directory.resolve() / path.relative_to(directory)


def _keep_verdicts(run: Path) -> int:
    """Store what reports and the history need in place of the trials, and return its size."""
    if not (run / TRIALS_FILE).exists():
        return 0
    result = with_shown_metrics_only(result_of(run, read_run(run)))
    if not (summary_of(run) and read_summary(run)):
        raise UsageError("its summary cannot be written")
    write_atomically(run / EXCERPT_FILE, content := excerpt.encode(result))
    return len(content)


def _runs(directory: Path, night: str) -> list[Path]:
    runs = (directory / folder / night for folder in RUNS.values())
    return [run for run in runs if _is_inside(run, directory)]


def _spare(directory: Path, night: str) -> Iterator[Path]:
    yield from (run / name for run in _runs(directory, night) for name in _OF_A_RUN)
    if _is_inside(reports := directory / "reports" / night, directory):
        yield from (reports / name for name in _OF_REPORTS)


def _old_nights(directory: Path, state: State, keep: int, notes: list[str]) -> Iterator[str]:
    names = sorted((run.name for run in directory.glob("runs/*")), key=night_order)
    needed = {last.name: "the next night builds on it"} if (last := state.last_finished) else {}
    for gates in state.announced.values():
        needed |= dict.fromkeys(gates.values(), "it announced a regression that is still there")
    for name in names[:-keep]:
        if name in needed:
            notes.append(f"{name} stays whole, because {needed[name]}.")
        else:
            yield name


def prune(directory: Path, keep: int, *, dry_run: bool) -> Pruned:
    read_nightly(directory)
    pruned = Pruned(dry_run=dry_run)
    with locked(directory, "DIR"):
        for night in _old_nights(directory, read_nightly(directory), keep, pruned.notes):
            if not (spare := [path for path in _spare(directory, night) if path.exists()]):
                continue
            try:
                kept = 0 if dry_run else sum(map(_keep_verdicts, _runs(directory, night)))
            except UsageError as error:
                pruned.notes.append(f"{night} was left whole: {error}")
                continue
            pruned.nights.append(night)
            pruned.freed_bytes += sum(map(_size, spare)) - kept
            for path in () if dry_run else spare:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            if not dry_run:
                pruned.freed_bytes += site.shorten_night(directory, night)
    return pruned
