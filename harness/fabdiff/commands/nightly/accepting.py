"""What `fabdiff accept` does: turning the last night's regressions into acceptances."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from fabdiff.analysis.standing import Standing
from fabdiff.base.errors import UsageError, choose
from fabdiff.base.paths import held
from fabdiff.base.units import format_change, parse_margin
from fabdiff.commands.history.timeline import summary_of
from fabdiff.commands.nightly.accepted import FILE, Acceptance, read_accepted, save_accepted
from fabdiff.commands.nightly.state import State, read_nightly
from fabdiff.model import cell_words
from fabdiff.model.metrics import OVERALL
from fabdiff.model.summary import Summary
from fabdiff.report.layout import paragraph
from fabdiff.stats.verdicts import Verdict

_MOST_DAYS = 3660
_LONGEST_REASON = 1000


def parse_until(text: str, today: date) -> date:
    until = None
    if span := re.fullmatch(r"([0-9]{1,5})\s*(d|days?|w|weeks?)", text.strip().lower()):
        until = today + timedelta(days=int(span[1]) * (7 if span[2][0] == "w" else 1))
    with suppress(ValueError):
        until = until or date.fromisoformat(text.strip())
    if not until:
        raise UsageError(f'--until "{text}": write a date like {today}, or a span like 30d or 6w.')
    if not 0 <= (until - today).days <= _MOST_DAYS:
        raise UsageError(f"--until {until}: give a day from today to ten years on.")
    return until


@dataclass(frozen=True)
class Terms:
    words: str | None
    metric: str | None
    ceiling: str | None
    reason: str
    until: str


def _last_night(directory: Path, state: State) -> Summary:
    night = state.last_finished
    if not (night and (summary := summary_of(directory / "runs" / night.name))):
        raise UsageError(f"{directory} has no finished night. Run `fabdiff nightly` first.")
    return summary


def _losses(summary: Summary, state: State) -> dict[str, dict[str, float]]:
    """Give the factor of each gate that is past its margin, in the cells that are or look worse."""
    rising = {metric.name for metric in summary.metrics if metric.more_is_better}
    losses = {}
    for cell_id, gates in summary.cells.items():
        standings = {one.judged.standing for one in gates.values() if one.judged}
        harms = {n: one.reported_ratio ** (-1 if n in rising else 1) for n, one in gates.items()}
        past = {name: harm for name, harm in harms.items() if harm > 1 + gates[name].margin}
        if past and (cell_id in state.announced or standings & {Verdict.WORSE, Standing.SUSPECT}):
            losses[cell_id] = past
    return losses


def _headroom(ceiling: str, harm: float, *, is_rising: bool, what: str) -> float:
    """Give the factor from today's loss to the ceiling, which is written as reports write it."""
    try:
        change = parse_margin(ceiling.strip().lstrip("+-\N{MINUS SIGN}"))
    except UsageError:
        raise UsageError(f'--ceiling "{ceiling}" is not a change. Write it like 30%.') from None
    if is_rising and change >= 1:
        raise UsageError(f"--ceiling {ceiling}: {what} cannot fall by 100%. Give less.")
    if (factor := 1 / (1 - change) if is_rising else 1 + change) <= harm:
        now = format_change(1 / harm if is_rising else harm)
        raise UsageError(f"--ceiling {ceiling}: {what} is at {now} already. Give more.")
    return factor / harm


def _acceptances(summary: Summary, state: State, terms: Terms) -> Iterator[Acceptance]:
    now = datetime.now(UTC)
    until = parse_until(terms.until, now.date())
    if not (losses := _losses(summary, state)):
        raise UsageError(
            "the last night measured no regression against the baseline, so there is nothing to "
            "accept. A loss against the library before alone raises its alarm only once."
        )
    labels = {cell_id: summary.labels[cell_id] for cell_id in losses}
    labels = cell_words.matching(terms.words or "", labels, "regression")
    if terms.metric:
        known = dict.fromkeys(name for cell_id in labels for name in losses[cell_id])
        named = choose("--metric", terms.metric, known)
        losses = {
            cell_id: {name: gates[name] for name in (named, OVERALL.get(named)) if name in gates}
            for cell_id, gates in losses.items()
        }
    rising = {metric.name for metric in summary.metrics if metric.more_is_better}
    for cell_id, label in labels.items():
        headroom = None
        for name, harm in losses[cell_id].items():
            if terms.ceiling and not headroom:  # The cell's other gates get as much as its first.
                what = f"{name} in {label}"
                headroom = _headroom(terms.ceiling, harm, is_rising=name in rising, what=what)
            factor = harm * (headroom or (1 + summary.cells[cell_id][name].margin) ** 2)
            yield Acceptance(
                id=cell_id,
                label=label,
                metric=name,
                ceiling=1 / factor if name in rising else factor,
                reason=terms.reason,
                until=until,
                baseline=summary.baseline,
                created=now.isoformat(),
            )


def in_force(directory: Path) -> list[Acceptance]:
    ended = read_nightly(directory).ended
    return [one for one in read_accepted(directory) if one.key not in ended]


def accept(directory: Path, terms: Terms) -> list[Acceptance]:
    """Record the acceptances, in place of any others of the same gates, and return them."""
    if not 0 < len(terms.reason) <= _LONGEST_REASON or not terms.reason.isprintable():
        raise UsageError(f"give --reason, on one line of up to {_LONGEST_REASON:,} characters.")
    state = read_nightly(directory)
    added = list(_acceptances(_last_night(directory, state), state, terms))
    gates = {(one.id, one.metric) for one in added}
    with held(directory / FILE):
        kept = [one for one in in_force(directory) if (one.id, one.metric) not in gates]
        save_accepted(directory, [*kept, *added])
    return added


def withdraw(directory: Path, words: str | None, metric: str | None) -> list[Acceptance]:
    if not (accepted := in_force(directory)):
        raise UsageError(f"nothing is accepted in {directory}.")
    labels = cell_words.matching(words or "", {one.id: one.label for one in accepted}, "acceptance")
    gone = [one for one in accepted if one.id in labels]
    if metric:
        named = choose("--metric", metric, dict.fromkeys(one.metric for one in gone))
        gone = [one for one in gone if one.metric in (named, OVERALL.get(named))]
    with held(directory / FILE):
        save_accepted(directory, [one for one in in_force(directory) if one not in gone])
    return gone


def render(title: str, accepted: list[Acceptance]) -> str:
    today = datetime.now(UTC).date()
    texts = (
        f"{one.label}: {one.metric} {one.terms}" + " (expired)" * (one.until < today)
        for one in accepted
    )
    lines = [line for text in texts for line in paragraph(text, "  ")]
    return "\n".join([title, *lines, ""]) if accepted else "Nothing is accepted.\n"
