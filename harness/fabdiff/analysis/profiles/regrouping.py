"""Charging costs to functions, so that one that was renamed, inlined or split shows no change.

A function's cost is its own, with that of its calls into libc and the kernel. What only one version
has, a function or a call, belongs to the nearest caller that both have. Where gains and losses
under one such caller cancel, the code has only moved, and they are counted together.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from fabdiff.analysis.profiles.costs import Comparison, Stack
from fabdiff.model.profile import Function
from fabdiff.stats.betting import Floats

# Changes cancel if the smaller of the gains and the losses is this share of the larger.
_CANCELLING_SHARE = 0.25
# perf can miss a cheap function by chance, so a version lacks one that has so little of its cost.
_ABSENT_SHARE = 0.02
# More time in these frames is mostly more waiting.
_POLLING = re.compile(r".*(cq|eq|cntr)_s?read.*|.*trywait")

_Chain = tuple[Function, ...]  # only the library's frames


@dataclass
class Charge:
    """The cost of one function, and of any that are counted with it."""

    function: Function
    cost: Floats
    polling: Floats  # the part of it that was spent in reading queues and waiting
    callees: dict[str, Floats] = field(default_factory=dict)  # the part in libc and the kernel
    includes: set[str] = field(default_factory=set)

    def add(self, other: "Charge") -> None:
        self.cost, self.polling = self.cost + other.cost, self.polling + other.polling
        for name, cost in other.callees.items():
            self.callees[name] = self.callees.get(name, 0) + cost
        self.includes |= {other.function.name, *other.includes} - {self.function.name}


def _chain_of(stack: Stack) -> _Chain:
    """A wait that the benchmark makes itself has no frame of the library, and stands for itself."""
    return tuple(frame for frame in stack if frame.owner == "library") or stack[:1]


def _without_prefix(name: str) -> str:
    return name.partition("_")[2]


class _Regrouping:
    def __init__(self, profiles: Comparison) -> None:
        self._profiles = profiles
        self._renamed: dict[Function, Function] = {}
        self._renamed = dict(self._renames())
        self._shared = self._in_both(lambda chain: iter(chain))
        self._shared_calls = self._in_both(lambda chain: itertools.pairwise(self._kept(chain)))

    def _chain(self, stack: Stack) -> _Chain:
        return tuple(self._renamed.get(frame, frame) for frame in _chain_of(stack))

    def _inclusive(self, keys_of: Callable[[_Chain], Iterator[object]]) -> dict[object, Floats]:
        costs: dict[object, Floats] = defaultdict(self._profiles.zeros)
        for stack, cost in self._profiles.by_stack.items():
            for key in set(keys_of(self._chain(stack))):
                costs[key] += cost
        return costs

    def _in_both(self, keys_of: Callable[[_Chain], Iterator[object]]) -> set[object]:
        means = {key: self._profiles.means(c) for key, c in self._inclusive(keys_of).items()}
        return {key for key, both in means.items() if min(both) > _ABSENT_SHARE * max(both)}

    def _renames(self) -> Iterator[tuple[Function, Function]]:
        """Pair the functions that differ only in a module's prefix, as tcpx_send and xnet_send."""
        lone: tuple[dict[str, list[Function]], ...] = defaultdict(list), defaultdict(list)
        for function, cost in self._inclusive(lambda chain: iter(chain)).items():
            base, new = self._profiles.means(cost)
            if isinstance(function, Function) and not (base and new):
                lone[bool(new)][_without_prefix(function.name)].append(function)
        for stem, olds in lone[0].items():
            if stem and len(olds) == len(news := lone[1][stem]) == 1:
                yield olds[0], news[0]

    def _kept(self, chain: _Chain) -> list[Function | None]:
        return [None, *(frame for frame in chain if frame in self._shared)]

    def _anchor(self, chain: _Chain) -> Function | None:
        """Give the innermost function that both versions reach from the same caller."""
        calls = reversed(list(itertools.pairwise(self._kept(chain))))
        return next((call[1] for call in calls if call in self._shared_calls), None)

    def _charge(self, stack: Stack, cost: Floats) -> Charge:
        own = _chain_of(stack)
        is_polling = own[0].owner != "library" or any(_POLLING.fullmatch(f.name) for f in own)
        charge = Charge(self._renamed.get(own[-1], own[-1]), cost, cost * is_polling)
        if own[-1] in self._renamed:
            charge.includes.add(own[-1].name)
        if len(stack) > len(own) and own[0].owner == "library":
            callee = stack[len(own)]
            charge.callees["the kernel" if callee.owner == "kernel" else callee.name] = cost
        return charge

    def groups(self) -> Iterator[list[Charge]]:
        by_anchor: dict[Function | None, list[Charge]] = defaultdict(list)
        for stack, cost in self._profiles.by_stack.items():
            by_anchor[self._anchor(self._chain(stack))].append(self._charge(stack, cost))
        return map(_by_function, by_anchor.values())


def _by_function(charges: list[Charge]) -> list[Charge]:
    found: dict[Function, Charge] = {}
    for charge in charges:
        if (first := found.setdefault(charge.function, charge)) is not charge:
            first.add(charge)
    return list(found.values())


def _netted(group: list[Charge], profiles: Comparison) -> list[Charge]:
    changes = [profiles.change(charge.cost) for charge in group]
    added, removed = sum(max(0, one) for one in changes), sum(max(0, -one) for one in changes)
    if min(added, removed) <= _CANCELLING_SHARE * max(added, removed):
        return group
    # The new version's largest part names them, since that is where a reader will look.
    lead, *others = sorted(group, key=lambda charge: -profiles.means(charge.cost)[1])
    for other in others:
        lead.add(other)
    return [lead]


def charges(profiles: Comparison) -> list[Charge]:
    groups = _Regrouping(profiles).groups()
    return _by_function([charge for group in groups for charge in _netted(group, profiles)])
