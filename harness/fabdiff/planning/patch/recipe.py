"""The whole check of a patch: which cells are counted, checked for memory, mixed and timed."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from fabdiff.base.text import listed
from fabdiff.drivers.driver import DrivenTestbed
from fabdiff.model.cells import MIXED_AXIS, Cell
from fabdiff.model.experiment import Method, Side
from fabdiff.model.metrics import EXACT_GATES, EXACT_METRICS, METRICS, SET_UP_GATES, WORKS, Metric
from fabdiff.model.patch import ChangedFunction, PatchMethod
from fabdiff.model.program_cells import programs_of
from fabdiff.model.providers import PROVIDERS
from fabdiff.model.settings import Settings
from fabdiff.model.trial import MEMORY_CHECKS, ROLES, Kind
from fabdiff.model.version import Version
from fabdiff.planning.default_gates import with_totals
from fabdiff.planning.patch import folders
from fabdiff.planning.patch.changes import NEW, NOT_BUILT, NOT_REACHED, Changes
from fabdiff.planning.patch.choosing import Choice, Chooser
from fabdiff.planning.patch.interfaces import Interfaces
from fabdiff.planning.patch.pool import Pool
from fabdiff.planning.patch.scouting import Scout, Scouted
from fabdiff.planning.recipe import ExactRecipe, Recipe
from fabdiff.planning.survey.recipe import BRIEF_WARMUP, brief_window
from fabdiff.versions import patches

# The exact margin is too fine for a time, and for work that is done once in a process.
_COARSE_MARGIN = Settings().margin
_NO_PROVIDER = "its provider does not run here"


@dataclass
class PatchRecipe(ExactRecipe):
    patch: PatchMethod = field(default_factory=PatchMethod)
    timed: Sequence[str] = ()  # the ids of cells

    policy = "patch"
    kinds: tuple[Kind, ...] = field(default=("timing", "exact"), init=False)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        by_the_clock = {name for cell in self.cells for name in self._by_the_clock(cell)}
        return EXACT_METRICS | {name: METRICS[name] for name in METRICS if name in by_the_clock}

    def window(self, cell: Cell) -> float:
        is_timed = cell.id in self.timed
        return super().window(cell) if is_timed else brief_window(cell, self.launcher.slowness)

    def warmups(self) -> tuple[float, float]:
        return BRIEF_WARMUP, super().warmups()[1]

    def takes_turns(self, cell: Cell) -> bool:
        return cell.id in self.timed and Recipe.takes_turns(self, cell)

    def _is_counted(self, cell: Cell) -> bool:
        return not (cell.on_base or cell.why_not_exact())

    def _by_the_clock(self, cell: Cell) -> list[str]:
        if cell.id in self.timed and (speed := cell.workload.speed):
            return with_totals([speed]) if self.takes_turns(cell) else [speed]
        return [] if self._is_counted(cell) else [WORKS]

    def gates(self, cell: Cell) -> list[str]:
        counts = self.settings.gates or [*EXACT_GATES, *SET_UP_GATES]
        return [*(counts if self._is_counted(cell) else ()), *self._by_the_clock(cell)]

    def method(self) -> Method:
        method = super().method()
        method.patch = self.patch
        coarse = max(_COARSE_MARGIN, self.settings.margin)
        for name, metric in self.metrics.items():
            if (name in SET_UP_GATES or not metric.exact) and name not in self.settings.margins:
                method.margins[name] = max(coarse, method.margins.get(name, 0))
        # An exact count raises no alarm by chance, so only the times share the run's.
        timed = [name for key in self.timed for name in method.gates[key]]
        tests = sum(not self.metrics[name].exact for name in timed)
        method.rules = msgspec.structs.replace(method.rules, tests=tests or None)
        return method


def is_asked_for(settings: Settings) -> bool:
    """Say whether the flags ask for a whole check, and leave the choice of cells to the diff."""
    names_cells = settings.survey or programs_of(settings) or settings.axes.keys() - {"provider"}
    return settings.exact and not names_cells


def changes_no_library_code(names: Sequence[str], settings: Settings, build: str | None) -> bool:
    """Say whether a check passes before anything is built."""
    if not (is_asked_for(settings) and build and len(names) == 2) or settings.axes:
        return False
    files = patches.files_between_sources(*names)
    return bool(files) and not any(map(folders.is_library, files))


def changes_between(
    sides: Sequence[Side], versions: Sequence[Version], settings: Settings
) -> Changes | None:
    """Give the patch, if the run is a whole check of one."""
    are_two = len(versions) == len(sides) == 2 and all(s.client == s.server for s in sides)
    if not (is_asked_for(settings) and are_two and patches.is_known(*versions)):
        return None
    base, new = versions
    if not ((files := patches.changed_files(base, new)) and patches.are_set_alike(base, new)):
        return None
    changes = Changes(base, new, list(filter(folders.is_library, files)))
    return changes if changes.files or not settings.axes else None


class _Check:
    """The choices of one check, provider by provider."""

    def __init__(
        self, usual: Recipe, changes: Changes, sides: Sequence[Side], testbed: DrivenTestbed
    ) -> None:
        self._settings, self._changes = usual.settings, changes
        self._sides, self._testbed = sides, testbed
        self._interfaces = Interfaces(changes)
        scout = Scout(testbed, sides, changes, usual.launcher.slowness)
        first_seed = usual.settings.seed or 1
        self._chooser = Chooser(changes, scout, first_seed, self._interfaces.moves_a_structure)
        self._named = [str(name) for name in usual.settings.axes.get("provider", ())]
        self._asked: list[str] = []
        self._offered: set[str] = set()  # those that were asked for, and are there
        self.choices: list[Choice] = []
        own = (provider for name in changes.files for provider in changes.providers_of(name))
        for provider in self._named or dict.fromkeys(own):
            self._choose_on(provider)
        # Some code is run only by a layer above its provider, or by one that needs a NIC.
        for provider in () if self._named else (one.name for one in PROVIDERS if one.in_surveys):
            unreached = (one.file for one in self._functions() if one.reason == NOT_REACHED)
            if provider not in self._asked and any(
                folders.may_run_on(f, provider) for f in unreached
            ):
                self._choose_on(provider)

    def _pools(self, provider: str) -> Iterator[Pool]:
        of_base, of_new = (self._testbed.offers(side.client, [provider]) for side in self._sides)
        for old in (offer for offer in of_base if not offer.answered_by):
            new = [offer for offer in of_new if offer.endpoint == old.endpoint]
            self._offered.add(provider)
            yield Pool([old, *new], self._settings)

    def _choose_on(self, provider: str) -> None:
        self._asked.append(provider)
        changes = self._changes
        changes_all = changes.declares_for(provider, was_named=bool(self._named))
        changes_all |= not changes.has_lines
        files = [name for name in changes.files if folders.may_run_on(name, provider)]
        has_code = any(line.file in files for line in changes.statements)
        for pool in self._pools(provider) if changes_all or has_code else ():
            logging.getLogger("fabdiff").warning("Finding what runs the patch on %s.", pool.name)
            self.choices.append(self._chooser.choose(pool, files, changes_all=changes_all))

    def _functions(self) -> list[ChangedFunction]:
        ran = {line for choice in self.choices for line in choice.lines}
        return [one for one in self._changes.functions(ran) if one.ran or self._is_wanted(one.file)]

    def _with_reason(self, function: ChangedFunction) -> ChangedFunction:
        runs_here = any(folders.may_run_on(function.file, name) for name in self._offered)
        if function.reason == NOT_REACHED and not runs_here:
            return msgspec.structs.replace(function, reason=_NO_PROVIDER)
        return function

    def _is_wanted(self, file: str) -> bool:
        """With --provider, the user has chosen to leave the other providers' files out."""
        is_named = not set(self._named).isdisjoint(folders.providers_of(file))
        return is_named or not (self._named and folders.provider_folder(file))

    @cached_property
    def _scouted(self) -> list[Scouted]:
        return [one for choice in self.choices for one in choice.scouted.values()]

    def _unchecked_files(self) -> Iterator[tuple[str, str]]:
        checked = {one.cell.provider.name for one in self._scouted}
        for name in filter(self._is_wanted, self._changes.declaring_files):
            is_shared = not folders.provider_folder(name)
            wanted = self._named if is_shared and self._named else self._changes.providers_of(name)
            if folders.is_of_another_system(name):
                yield name, NOT_BUILT
            elif checked.isdisjoint(wanted):
                yield name, _NO_PROVIDER

    def _reached_by(self, one: Scouted) -> list[str]:
        changed = self._changes.changed_statements
        visits = sorted(one.visits, key=lambda v: (v.line not in changed, not v.is_in_traffic, v))
        functions = (self._changes.function_at(v.line) for v in visits if v.line.side == NEW)
        return list(dict.fromkeys(function.name for function in functions if function))

    def _on_mended_cells(self) -> Iterator[str]:
        if labels := [one.cell.label() for choice in self.choices for one in choice.mended]:
            yield f"Only the new version can run these cells: {listed(labels, 3, '; ')}."

    def cells(self) -> list[Cell]:
        mixed = [
            Cell(one.cell.values | {MIXED_AXIS: role})
            for one in self._scouted
            if not (one.failure or one.cell.workload.has_seeds)
            if one.cell.provider.name not in self._interfaces.raised_versions
            for role in ROLES
        ]
        return [*(one.cell for one in self._scouted), *mixed]

    def method(self) -> PatchMethod:
        return PatchMethod(
            hunks={name: diff.hunks for name, diff in self._changes.diffs.items()},
            functions=list(map(self._with_reason, self._functions())),
            removed_functions=self._changes.removed_functions(),
            unchecked_files=dict(self._unchecked_files()),
            reached={one.cell.id: self._reached_by(one) for one in self._scouted},
            memory_checks={
                cell.id: ["memcheck"] if cell.why_not_exact() else list(MEMORY_CHECKS)
                for choice in self.choices
                for cell in choice.for_memory
            },
            remarks=[*self._interfaces.remarks(), *self._on_mended_cells()],
        )


def patch_recipe(
    usual: Recipe, changes: Changes, sides: Sequence[Side], testbed: DrivenTestbed | None
) -> PatchRecipe:
    """Learn on the nodes what runs the patch, and plan its check. With no testbed, it is empty."""
    given = usual.settings, usual.purpose, usual.launcher
    if not testbed:
        return PatchRecipe(*given, [])
    check = _Check(usual, changes, sides, testbed)
    timed = dict.fromkeys(cell.id for choice in check.choices for cell in choice.timed)
    return PatchRecipe(*given, check.cells(), check.method(), list(timed))
