"""What `fabdiff prune` does: deleting what old nights no longer need for their verdicts."""

import errno
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fabdiff.analysis.judging import result_of
from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.base.paths import write_atomically
from fabdiff.base.text import plural
from fabdiff.base.units import format_number
from fabdiff.commands.compare.stored import with_shown_metrics_only
from fabdiff.commands.history.timeline import summary_of
from fabdiff.commands.nightly import site
from fabdiff.commands.nightly.state import RUNS, State, night_names, night_order, read_nightly
from fabdiff.commands.triage import directory as triage
from fabdiff.store import excerpt
from fabdiff.store.directory import EXCERPT_FILE, FILES_FOLDER, TRIALS_FILE, locked
from fabdiff.store.summaries import read_summary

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
    return sum(entry.lstat().st_size for entry in (path, *below))


def _is_inside(path: Path, directory: Path) -> bool:
    """A link may lead to files that are not the nightly's."""
    return path.is_dir() and path.resolve() == directory.resolve() / path.relative_to(directory)


def _runs(directory: Path, night: str) -> list[Path]:
    runs = (directory / folder / night for folder in RUNS.values())
    return [run for run in runs if _is_inside(run, directory)]


def _derived(directory: Path, night: str) -> list[Path]:
    """List the charts, larger reports and a triage's trials, which can go at once."""
    found = [run / "charts" for run in _runs(directory, night)]
    triages = (run / triage.NAME for run in _runs(directory, night))
    found += [path for own in triages if _is_inside(own, directory) for path in own.glob("*-*")]
    if _is_inside(reports := directory / "reports" / night, directory):
        found += [reports / name for name in _OF_REPORTS]
    return [path for path in found if path.exists()]


def _measured(directory: Path, night: str) -> list[Path]:
    """List the trials and their files, which can go only once their verdicts are stored."""
    found = (run / name for run in _runs(directory, night) for name in (TRIALS_FILE, FILES_FOLDER))
    return [path for path in found if path.exists()]


def _delete(paths: list[Path], pruned: Pruned) -> None:
    for path in paths:
        pruned.freed_bytes += _size(path)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _prune_night(directory: Path, night: str, pruned: Pruned) -> None:
    """Put a night's verdicts in place of its trials. Delete first, since the disk may be full."""
    verdicts = {
        run: excerpt.encode(with_shown_metrics_only(result_of(run, read_run(run))))
        for run in _runs(directory, night)
        if (run / TRIALS_FILE).exists()
    }
    _delete(_derived(directory, night), pruned)
    for run, content in verdicts.items():
        write_atomically(run / EXCERPT_FILE, content)
        if not (summary_of(run) and read_summary(run)):
            raise OSError(errno.EIO, "its summary cannot be written", str(run))
    pruned.freed_bytes -= sum(map(len, verdicts.values()))
    _delete(_measured(directory, night), pruned)
    pruned.freed_bytes += site.shorten_night(directory, night)


def _prune_each(directory: Path, nights: list[str], pruned: Pruned) -> dict[str, OSError]:
    """Prune these nights, and return those in which something could not be written."""
    failed = {}
    for night in nights:
        try:
            _prune_night(directory, night, pruned)
        except UsageError as error:
            pruned.notes.append(f"{night} was left whole: {error}")
        except OSError as error:
            failed[night] = error
        else:
            pruned.nights.append(night)
    return failed


def _old_nights(directory: Path, state: State, keep: int, notes: list[str]) -> Iterator[str]:
    names = night_names(directory)
    needed = {last.name: "the next night builds on it"} if (last := state.last_finished) else {}
    for gates in state.known.values():
        nights = (announced.since for announced in gates.values())
        needed |= dict.fromkeys(nights, "it announced a regression that is still there")
    for name in names[:-keep]:
        if name in needed:
            notes.append(f"{name} stays whole, because {needed[name]}.")
        else:
            yield name


def prune(directory: Path, keep: int, *, dry_run: bool) -> Pruned:
    read_nightly(directory)
    pruned = Pruned(dry_run=dry_run)
    with locked(directory, "DIR"):
        spare = {
            night: paths
            for night in _old_nights(directory, read_nightly(directory), keep, pruned.notes)
            if (paths := _derived(directory, night) + _measured(directory, night))
        }
        if dry_run:
            pruned.nights = list(spare)
            pruned.freed_bytes = sum(_size(path) for paths in spare.values() for path in paths)
            return pruned
        # On a full disk, the later nights make room for the verdicts of the first.
        failed = _prune_each(directory, list(spare), pruned)
        failed = _prune_each(directory, list(failed), pruned)
    pruned.nights.sort(key=night_order)
    if failed:
        night, error = next(iter(failed.items()))
        raise FabdiffError(
            f"cannot finish pruning {night}: {error.filename}: {error.strerror}. No verdict is "
            f"lost, and {format_number(pruned.freed_bytes)}B were freed. Check the rights and the "
            "free space, and repeat the command."
        )
    return pruned
