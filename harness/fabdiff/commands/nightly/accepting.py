"""What `fabdiff accept` does: turning the last night's losses and failures into acceptances."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.result import CellResult
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.analysis.summary import identity
from fabdiff.base.errors import UsageError, choose
from fabdiff.base.paths import held
from fabdiff.base.units import format_change, parse_margin
from fabdiff.commands.nightly.accepted import Acceptance, read_accepted, save_accepted
from fabdiff.commands.nightly.limits import default_ceiling
from fabdiff.commands.nightly.review import LOOKS_WORSE, failures_of, sizes_of
from fabdiff.commands.nightly.state import RUNS, State, read_nightly
from fabdiff.model import cell_words
from fabdiff.model.metrics import OVERALL
from fabdiff.report.layout import paragraph
from fabdiff.store.directory import ACCEPTED_FILE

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


@dataclass(frozen=True)
class _Fault:
    """What one cell had on the last night."""

    cell: CellResult
    losses: dict[str, float]  # the factor of each gate that is past its margin
    failures: list[str]

    def only(self, subject: str) -> "_Fault":
        losses = {name: size for name, size in self.losses.items() if name == subject}
        return _Fault(self.cell, losses, [kind for kind in self.failures if kind == subject])


def _last_run(directory: Path, state: State) -> Path:
    if not (night := state.last_finished):
        raise UsageError(f"{directory} has no finished night. Run `fabdiff nightly` first.")
    return directory / RUNS["baseline"] / night.name


def _faults(run: RunSamples, state: State) -> Iterator[_Fault]:
    """List the cells that failed, or that are, look or are known to be worse than the baseline."""
    for cell in judge_run(run).cells:
        gates = cell.gates()
        losses = {}
        if cell.id in state.known or any(gate.standing in LOOKS_WORSE for gate in gates.values()):
            sizes = sizes_of(run, cell)
            losses = {name: size for name, size in sizes.items() if size > 1 + gates[name].margin}
        if (failures := failures_of(run, cell)) or losses:
            yield _Fault(cell, losses, failures)


def _chosen(faults: list[_Fault], terms: Terms) -> list[_Fault]:
    if not faults:
        raise UsageError(
            "the last night had no regression or failure against the baseline, so there is nothing "
            "to accept. A loss against the library before alone raises its alarm only once."
        )
    labels = {fault.cell.id: fault.cell.label for fault in faults}
    labels = cell_words.matching(terms.words or "", labels, "regression")
    faults = [fault for fault in faults if fault.cell.id in labels]
    if terms.metric:
        subjects = (name for fault in faults for name in (*fault.losses, *fault.failures))
        named = choose("--metric", terms.metric, dict.fromkeys(subjects))
        faults = [fault.only(named) for fault in faults]
    if terms.ceiling and not any(fault.losses for fault in faults):
        raise UsageError("--ceiling is for a loss, and only a failure is chosen. Leave it out.")
    return faults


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


def _ceilings(fault: _Fault, given: str | None) -> Iterator[tuple[str, float]]:
    """Give each gate's ceiling as a ratio. The later gates get as much room as the first."""
    headroom = None
    for name, size in fault.losses.items():
        gate = fault.cell.metrics[name]
        if given and not headroom:
            what = f"{name} in {fault.cell.label}"
            headroom = _headroom(given, size, is_rising=gate.more_is_better, what=what)
        factor = size * headroom if headroom else default_ceiling(size, gate.margin)
        yield name, 1 / factor if gate.more_is_better else factor


def _acceptances(directory: Path, terms: Terms) -> Iterator[Acceptance]:
    now, state = datetime.now(UTC), read_nightly(directory)
    until = parse_until(terms.until, now.date())
    run = read_run(_last_run(directory, state))
    for fault in _chosen(list(_faults(run, state)), terms):
        cell = fault.cell
        acceptance = functools.partial(
            Acceptance,
            id=cell.id,
            label=cell.label,
            reason=terms.reason,
            until=until,
            baseline=identity(run.header.versions[cell.base].version),
            created=now.isoformat(),
        )
        yield from (acceptance(metric=n, ceiling=c) for n, c in _ceilings(fault, terms.ceiling))
        yield from (acceptance(failure=kind) for kind in fault.failures)


def in_force(directory: Path) -> list[Acceptance]:
    ended = read_nightly(directory).ended
    return [found for found in read_accepted(directory) if found.key not in ended]


def accept(directory: Path, terms: Terms) -> list[Acceptance]:
    """Record the acceptances, in place of any others of the same faults, and return them."""
    if not 0 < len(terms.reason) <= _LONGEST_REASON or not terms.reason.isprintable():
        raise UsageError(f"give --reason, on one line of up to {_LONGEST_REASON:,} characters.")
    added: list[Acceptance] = []

    def is_covered(other: Acceptance) -> bool:
        return any(new.covers(other.id) and new.subject == other.subject for new in added)

    for found in _acceptances(directory, terms):
        if not is_covered(found):
            added.append(found)
    with held(directory / ACCEPTED_FILE):
        kept = [old for old in in_force(directory) if not is_covered(old)]
        save_accepted(directory, [*kept, *added])
    return added


def withdraw(directory: Path, words: str | None, metric: str | None) -> list[Acceptance]:
    if not (accepted := in_force(directory)):
        raise UsageError(f"nothing is accepted in {directory}.")
    labels = {found.id: found.label for found in accepted}
    labels = cell_words.matching(words or "", labels, "acceptance")
    gone = [found for found in accepted if found.id in labels]
    if metric:
        named = choose("--metric", metric, dict.fromkeys(found.subject for found in gone))
        gone = [found for found in gone if found.subject in (named, OVERALL.get(named))]
    with held(directory / ACCEPTED_FILE):
        save_accepted(directory, [found for found in in_force(directory) if found not in gone])
    return gone


def render(title: str, accepted: list[Acceptance]) -> str:
    today, lines = datetime.now(UTC).date(), [title]
    for found in accepted:
        expired = " (expired)" if found.until < today else ""
        lines += paragraph(f"{found.label}: {found.subject} {found.terms}{expired}", "  ")
    return "\n".join([*lines, ""]) if accepted else "Nothing is accepted.\n"
