"""How each cell of an experiment is measured and judged. A mode overrides what differs in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from fabdiff.analysis.gates import margin_of
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Method, Rules
from fabdiff.model.metrics import EXACT_GATES, EXACT_METRICS, METRICS, WORKS, Metric, with_users_own
from fabdiff.model.settings import Settings
from fabdiff.model.sweeps import endpoint_kind, keeps_endpoint
from fabdiff.model.trial import LATE_SHARE, LONG_SECONDS, TIMED_KINDS, Kind
from fabdiff.nodes.launchers.launcher import Launcher
from fabdiff.planning.default_gates import default_gates, long_twins, with_totals

LONGEST_LONG_WINDOW = LONG_SECONDS / (1 - LATE_SHARE)
# In a shorter window, an ordinary pause of the scheduler would look like a tenfold collapse.
_LEAST_WINDOW_SECONDS = 0.05
# Turns cancel so much noise that more starts are worth more than longer ones.
SECONDS_IN_TURNS = 0.025
_WARMUP_IN_TURNS = 0.005
# With fewer cells on a kind of endpoint, sweeps would save too little to be worth their doubts.
_FEWEST_CELLS_TO_SWEEP = 8
# A search through seeds has room to add this many cells.
_FINDINGS_OF_A_SEARCH = 16


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """What a command wants of an experiment, beyond what its flags say."""

    command: str = "compare"
    mode: str = "compare"  # the command that reads the run
    policy: str | None = None  # in place of the one that the flags choose
    takes_one_cell: bool = False
    follows_the_diff: bool = False  # a patch chooses the cells, unless the user named a provider
    takes_turns: bool = True
    has_sweeps: bool = True
    has_long_pairs: bool = True
    share_of_window: float = 1
    has_mixed_pairs: bool = True  # a survey tries the base against each other version
    repeats_failures: bool = True
    expects_hangs: bool = False  # as a survey does, so that a hang is ended within seconds
    keeps_stacks: bool = False  # --profile samples the very trials that are judged


def metrics_of(settings: Settings) -> dict[str, Metric]:
    if settings.exact:
        return EXACT_METRICS
    return with_users_own(METRICS, settings.events, settings.alongside_better)


@dataclass
class Recipe:
    """The recipe of a timed comparison of built-in cells."""

    settings: Settings
    purpose: Purpose
    launcher: Launcher
    cells: Sequence[Cell]
    are_added: bool = field(default=False, kw_only=True)  # the cells join a run that has others

    driver = "native"
    policy = "compare"
    kinds = TIMED_KINDS

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return metrics_of(self.settings)

    def window(self, cell: Cell) -> float:
        usual = self.purpose.share_of_window * cell.workload.seconds
        return max(usual, _LEAST_WINDOW_SECONDS * self.launcher.slowness)

    def seconds_in_turns(self, cell: Cell) -> float:
        return SECONDS_IN_TURNS

    def warmups(self) -> tuple[float, float]:
        """Give the warm-up of a separate start, and the shorter one of turns, which lead in."""
        return self.settings.warmup, _WARMUP_IN_TURNS

    def takes_turns(self, cell: Cell) -> bool:
        # The user's own check gives one figure for a trial, which turns would share.
        is_wanted = self.settings.turns and self.purpose.takes_turns and not self.settings.alongside
        return is_wanted and cell.workload.takes_turns

    def followers(self) -> list[Cell]:
        """List the cells that sweeps would serve. Each kind's first keeps a start of its own."""
        kinds: dict[object, list[Cell]] = {}
        for cell in filter(keeps_endpoint, self.cells):
            kinds.setdefault(endpoint_kind(cell), []).append(cell)
        many = (cells for cells in kinds.values() if len(cells) >= _FEWEST_CELLS_TO_SWEEP)
        return [cell for cells in many for cell in cells[1:]]

    @cached_property
    def _of_a_start(self) -> set[str]:
        return {name for name, metric in self.metrics.items() if metric.needs_own_start}

    @cached_property
    def _swept(self) -> set[str]:
        settings = self.settings
        needs_starts = settings.alongside or not self._of_a_start.isdisjoint(settings.gates)
        is_wanted = settings.sweeps and self.purpose.has_sweeps and "timing" in self.kinds
        return {cell.id for cell in self.followers()} if is_wanted and not needs_starts else set()

    def named_gates(self, cell: Cell) -> list[str]:
        return self.settings.gates

    def all_gates(self, cell: Cell) -> list[str]:
        """List the user's gates, or else all that a user of the library pays."""
        if cell.only_has_to_work:
            return [WORKS]
        in_turns = self.takes_turns(cell)
        if named := self.named_gates(cell):
            return with_totals(named) if in_turns else named
        gates = default_gates(cell, self.settings, in_turns=in_turns)
        return [g for g in gates if not (cell.id in self._swept and g in self._of_a_start)]

    def _watched(self, cell: Cell) -> list[str]:
        """A long pair has a start of its own, and so shows the memory that sweeps cannot."""
        has_memory = cell.id in self._swept and not self.named_gates(cell)
        return long_twins(self.all_gates(cell)) + (["long_rss_bytes"] if has_memory else [])

    def gates(self, cell: Cell) -> list[str]:
        return self.all_gates(cell)

    def has_long_pair(self, cell: Cell) -> bool:
        if cell.only_has_to_work:
            return False
        is_brief = (self.settings.duration or cell.workload.seconds) < LONGEST_LONG_WINDOW
        return is_brief and self.settings.long and self.purpose.has_long_pairs

    def rules(self) -> Rules:
        # The user's own check may be rebuilt between two nights.
        return Rules(lends_pairs=not self.settings.alongside)

    def method(self) -> Method:
        settings, cells, emulated = self.settings, self.cells, self.launcher.emulated
        keeps_warmup = "warmup" in settings.given or emulated
        warmups = (settings.warmup, settings.warmup) if keeps_warmup else self.warmups()
        margins = {n: margin_of(settings, m, emulated=emulated) for n, m in self.metrics.items()}
        method = Method(
            driver=self.driver,
            policy=self.purpose.policy or self.policy,
            kinds=self.kinds,
            repeats_failures=self.purpose.repeats_failures,
            rules=self.rules(),
            windows={
                # A program has no window, and a history must see no change in this.
                c.id: 1 if c.workload.is_program else settings.duration or round(self.window(c), 9)
                for c in cells
            },
            gates={cell.id: self.gates(cell) for cell in cells},
            turns={
                c.id: settings.duration
                or round(self.seconds_in_turns(c) * self.launcher.slowness, 9)
                for c in filter(self.takes_turns, cells)
            },
            swept=[cell.id for cell in cells if cell.id in self._swept],
            watched={
                cell.id: names
                for cell in filter(self.has_long_pair, cells)
                if (names := self._watched(cell))
            },
            margins={name: m for name, m in margins.items() if m != settings.margin},
            warmup=warmups[0],
            warmup_in_turns=warmups[1],
        )
        if searches := sum(cell.is_search for cell in cells):
            tests = len(method.tested()) + _FINDINGS_OF_A_SEARCH * searches
            method.rules = msgspec.structs.replace(
                method.rules, tests=tests, planned_cells=len(cells)
            )
        return method


class ExactRecipe(Recipe):
    """Counts in lockstep need neither turns, nor long pairs, nor more nights."""

    policy = "exact"
    kinds: tuple[Kind, ...] = ("exact",)

    def takes_turns(self, cell: Cell) -> bool:
        return False

    def has_long_pair(self, cell: Cell) -> bool:
        return False

    def gates(self, cell: Cell) -> list[str]:
        return self.settings.gates or list(EXACT_GATES)

    def rules(self) -> Rules:
        return Rules()
