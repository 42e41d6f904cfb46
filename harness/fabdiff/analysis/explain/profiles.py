"""Explanations from profiles: the functions that changed, and syscalls that became dearer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fabdiff.analysis.explain.cell_data import CellData, Change, Reason
from fabdiff.analysis.profiles.functions import stands_out
from fabdiff.analysis.result import FunctionCost
from fabdiff.base.units import format_count, format_number
from fabdiff.model.profile import SYSCALL_ENTRY
from fabdiff.stats.betting import Floats

_MOST_NAMED = 3
# A profile that accounts for less of a change in time than this does not explain it.
_LEAST_SHARE = 0.05
_NS_PER_INSTRUCTION = 0.3  # only for ranking
_LEAST_DEARER = 1.2


def _listed(rows: Sequence[FunctionCost]) -> str:
    names = [row.name for row in rows]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _of_instructions(rows: Sequence[FunctionCost], total: float, change: Change) -> Reason:
    share = min(1, sum(row.new - row.base for row in rows) / total)
    part = "All" if share > 0.995 else f"{share:.0%}"
    text = (
        f"{part} of the {format_count(abs(total))} instructions {'more' if total > 0 else 'fewer'} "
        f"per message are in {_listed(rows)} (counted by callgrind)."
    )
    brief = f"{'more' if total > 0 else 'fewer'} instructions in {rows[0].name}"
    return Reason(change.share_of(total * _NS_PER_INSTRUCTION, share), "functions", text, brief)


def _of_samples(data: CellData, rows: Sequence[FunctionCost], change: Change) -> Reason:
    ns = sum(row.new - row.base for row in rows)
    changes = (row.new - row.base for row in data.functions["sampled"] if row.changed)
    offset = sum(other for other in changes if other * ns < 0)
    words = ("more", "less") if ns > 0 else ("less", "more")
    text = f"{_listed(rows)} take{'s' * (len(rows) == 1)} "
    text += f"{abs(ns):,.0f} ns {words[0]} CPU time {data.per}"
    text += f", and other functions {abs(offset):,.0f} ns {words[1]}" * bool(offset)
    text += " (sampled by perf)."
    return Reason(change.share_of(ns, 1), "functions", text, f"{words[0]} time in {rows[0].name}")


def functions(data: CellData, change: Change) -> Iterator[Reason]:
    for kind, profiles in data.profiles.items():
        # A profile's net change gives the direction, where the gates went both ways.
        total = profiles.change(profiles.total())
        moved = [row for row in data.functions[kind] if row.changed]
        net = total if profiles.is_exact else sum(row.new - row.base for row in moved)
        rows = [row for row in moved if (row.new - row.base) * net > 0][:_MOST_NAMED]
        if not rows or not change.allows(net) or (data.is_exact and not profiles.is_exact):
            continue
        if profiles.is_exact:
            reason = _of_instructions(rows, total, change)
        else:
            reason = _of_samples(data, rows, change)
        # All of a stripped library is no cause, since nothing else could have changed.
        if reason.weight >= _LEAST_SHARE and not rows[0].name.startswith("(all of libfabric"):
            yield reason


def ns_in_syscalls(data: CellData) -> dict[str, Floats]:
    """Give by syscall the sampled time per message of each run."""
    if not (profiles := data.profiles.get("sampled")):
        return {}
    costs: dict[str, Floats] = defaultdict(profiles.zeros)
    for stack, cost in profiles.by_stack.items():
        for entry in filter(None, (SYSCALL_ENTRY.fullmatch(frame.name) for frame in stack)):
            costs[entry[1]] += cost
    return costs


def dearer_syscalls(data: CellData, change: Change) -> Iterator[Reason]:
    for name, cost in ns_in_syscalls(data).items():
        profiles, calls = data.profiles["sampled"], data.medians(f"syscall:{name}")
        if not calls or not all(calls):
            continue
        base, new = (ns / n for ns, n in zip(profiles.means(cost), calls, strict=True))
        # Calls that are fewer and larger each cost more, and may still cost less in all.
        ns = min((new - base) * min(calls), profiles.change(cost), key=abs)
        is_clear = max(base, new) > _LEAST_DEARER * min(base, new) and stands_out(
            profiles, cost, ns
        )
        if is_clear and change.allows(new - base) and (new - base) * profiles.change(cost) > 0:
            each = f"{format_number(new / 1e3)} µs in the kernel, was {format_number(base / 1e3)}"
            brief = f"each {name} takes {'longer' if new > base else 'less time'}"
            yield Reason(
                change.share_of(ns, 1), "syscall cost", f"Each {name} takes {each}.", brief
            )
