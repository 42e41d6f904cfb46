"""Upgrading a `nightly.json` of format 1, which knew when a loss was announced but not its size."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.commands.history.timeline import summary_of
from fabdiff.commands.nightly.limits import SPEEDS, Announced, Known
from fabdiff.model.metrics import LEAST_MARGINS, TAIL
from fabdiff.model.summary import Summary

_RATE, _MEDIAN, _CPU = "msgs_per_s", "latency_p50_us", "cpu_us_per_msg"


class _Cell(msgspec.Struct):
    id: str


class _Alarm(msgspec.Struct):
    new: list[_Cell] = []


class _Unsettled(msgspec.Struct):
    told: list[str]  # the cells in which that comparison had shown a regression


class _State(msgspec.Struct):
    announced: dict[str, dict[str, str]] = {}  # by the cell's id and gate, the night
    unsettled: _Unsettled | None = None


def _latest_alarms(directory: Path, nights: list[str]) -> dict[str, str]:
    """Give the last night on which each cell was new, as far as the reports still tell."""
    found: dict[str, str] = {}
    for night in nights:
        if (directory / "reports" / night / "regression.eml").exists():
            with suppress(OSError, ValueError):
                content = (directory / "reports" / night / "night.json").read_bytes()
                found |= {cell.id: night for cell in msgspec.json.decode(content, type=_Alarm).new}
    return found


@functools.lru_cache(16)
def _summary(run: Path) -> Summary | None:
    with suppress(UsageError):
        return summary_of(run)
    return None


def _losses(summary: Summary, cell_id: str, since: str) -> dict[str, Announced]:
    """Give the gates that looked worse in a run, on the scale that a ceiling is tested on."""
    metrics, found = {metric.name: metric for metric in summary.metrics}, {}
    figures = summary.cells[cell_id]
    for name, figure in figures.items():
        judged, metric = figure.judged, metrics[name]
        is_tiny = judged and min(judged.base, judged.new) < metric.resolution
        ratio = figure.ratio if is_tiny else figure.reported_ratio
        if (size := 1 / ratio if metric.more_is_better else ratio) > 1 + figure.margin:
            found[name] = Announced(since, size, figure.margin)
    for speed in found.keys() & SPEEDS:
        followers = (_RATE, _CPU, TAIL) if speed == _MEDIAN else (_CPU,)
        for name in set(followers) - figures.keys():  # These were no gates yet, and moved with it.
            margin = max(found[speed].margin, LEAST_MARGINS.get(name, 0))
            found[name] = Announced(since, found[speed].size, margin)
    return found


def _first_losses(runs: list[Path], cell_id: str, since: str) -> dict[str, Announced]:
    """Take a cell's losses from the first run that has any. With none, they will be new again."""
    for run in runs:
        summary = _summary(run)
        if summary and cell_id in summary.cells and (found := _losses(summary, cell_id, since)):
            return found
    return {}


def upgrade_state(directory: Path, nights: list[str], content: dict[str, Any]) -> dict[str, Any]:
    """Give each announced loss the size that it had at its cell's last alarm."""
    old, alarms = msgspec.convert(content, _State), _latest_alarms(directory, nights)
    place = {night: index for index, night in enumerate(nights)}
    known: Known = {}
    for cell_id, gates in old.announced.items():
        if since := min(gates.values(), default=None):
            later = (index for index, night in enumerate(nights) if night >= since)
            first = place.get(since, next(later, len(nights)))
            first = max(first, place.get(alarms.get(cell_id, ""), 0))
            runs = [directory / "runs" / night for night in nights[first:]]
            known[cell_id] = _first_losses(runs, cell_id, since)
    content |= {"format": 2, "known": msgspec.to_builtins(known)}
    if old.unsettled and nights:
        runs = [directory / "against-previous" / night for night in nights[:-3:-1]]
        told = {key: _first_losses(runs, key, nights[-1]) for key in old.unsettled.told}
        content["unsettled"]["known"] = msgspec.to_builtins(told)
    _summary.cache_clear()
    return content
