"""The planner: what a user asked for, checked, and the experiment that follows from it."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.drivers import DRIVERS
from fabdiff.drivers.driver import Connection, DrivenTestbed, TestbedRequest
from fabdiff.model.catalogue import CATALOGUE
from fabdiff.model.cells import MAX_CELLS, Cell, expand
from fabdiff.model.experiment import Experiment, Method, Side, describe_metrics
from fabdiff.model.program_cells import programs_of
from fabdiff.model.scenario import Attempt
from fabdiff.model.settings import Settings
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import Kind
from fabdiff.model.version import Version
from fabdiff.nodes.launchers import find_launcher
from fabdiff.nodes.launchers.launcher import Launcher
from fabdiff.planning import checks, provider_defaults, sides
from fabdiff.planning.patch.by_provider import cells_for_a_patch
from fabdiff.planning.patch.changes import Changes
from fabdiff.planning.patch.recipe import changes_between, patch_recipe
from fabdiff.planning.programs import program_recipe
from fabdiff.planning.recipe import ExactRecipe, Purpose, Recipe
from fabdiff.planning.survey.matrix import most_ranks
from fabdiff.planning.survey.recipe import survey_recipe
from fabdiff.versions import patches


@dataclass(frozen=True)
class Planner:
    sides: list[Side]
    versions: list[Version]
    settings: Settings
    purpose: Purpose
    launcher: Launcher
    patch_cells: Sequence[Cell] = ()  # in place of those that the axes give
    patch: Changes | None = None  # if the run is a whole check of it
    ceilings: Mapping[str, dict[str, float]] = field(default_factory=dict)
    kept_seeds: Sequence[Cell] = ()  # each is run if the search that found it is
    last_run: Path | None = None  # its pairs count too, if it measured the same in the same way

    @property
    def providers_to_ask(self) -> list[str]:
        """List the providers whose usual endpoint, workload and wait only the nodes can tell."""
        is_chosen = self.settings.survey or self.patch
        return [] if is_chosen else provider_defaults.unknown_among(self.settings.axes)

    @property
    def knows_its_cells(self) -> bool:
        """Say whether the draft has the experiment's cells, other than a provider's defaults."""
        return not (self.settings.survey or self.patch or programs_of(self.settings))

    def _built_in_cells(self, testbed: DrivenTestbed | None) -> Sequence[Cell]:
        settings = self.settings
        if settings.survey or self.patch or not TestbedSpec.of(settings).has_built_in_cells:
            return []
        compared, slowness = [s for s in self.sides if not s.is_floor], self.launcher.slowness
        defaults = {
            name: provider_defaults.defaults_for(testbed, name, compared, settings.axes, slowness)
            for name in self.providers_to_ask
            if testbed
        }
        return self.patch_cells or expand(settings.axes, settings.exclude, defaults)

    def recipe(self, testbed: DrivenTestbed | None) -> Recipe:
        """Choose the cells and their recipe, asking the testbed whatever those depend on."""
        settings, kind = self.settings, ExactRecipe if self.settings.exact else Recipe
        recipe = kind(settings, self.purpose, self.launcher, self._built_in_cells(testbed))
        if settings.survey:
            releases = {version.name: version.release for version in self.versions}
            recipe = survey_recipe(recipe, self.sides, releases, testbed)
        if self.patch:
            recipe = patch_recipe(recipe, self.patch, self.sides, testbed)
        ids = {cell.id for cell in recipe.cells}
        kept = (c for c in self.kept_seeds if c.id not in ids and c.running(Attempt(0)).id in ids)
        recipe.cells = [*recipe.cells, *kept]
        if programs_of(settings):
            recipe = program_recipe(recipe, self.sides, testbed)
        if self.purpose.takes_one_cell and (testbed or self.knows_its_cells):
            checks.require_one_cell(recipe.cells, self.purpose.command)
        return recipe

    def experiment(self, recipe: Recipe) -> Experiment:
        cells, method = recipe.cells, recipe.method()
        method.ceilings = dict(self.ceilings)
        own = {cell.workload.name: cell.workload for cell in cells}
        workloads = (*CATALOGUE.workloads, *(w for w in own.values() if w.is_program))
        return Experiment(
            mode=self.purpose.mode,
            emulated=self.launcher.emulated,
            config=recipe.settings,
            cells=[cell.values for cell in cells],
            sides=self.sides,
            method=method,
            catalogue=msgspec.structs.replace(CATALOGUE, workloads=workloads).part(own),
            metrics=describe_metrics(recipe.metrics, cells, method),
        )

    @cached_property
    def draft(self) -> Experiment:
        """Give the experiment as far as it is known without a node. No run is made of this."""
        return self.experiment(self.recipe(None))

    def method_for(self, cells: Sequence[Cell]) -> Method:
        """Plan cells that are added to a run."""
        return dataclasses.replace(self.recipe(None), cells=cells, are_added=True).method()

    def connect(self, *, measures: bool = True) -> AbstractContextManager[Connection]:
        """Get testbeds that have the versions, and room for the largest trial."""
        settings, spec, cells = self.settings, TestbedSpec.of(self.settings), self.draft.matrix()
        spec = dataclasses.replace(spec, measures=measures)
        ranks = max((cell.ranks for cell in cells), default=2)
        if settings.survey or self.patch:
            # A few cells with many ranks are no reason to queue for a node each.
            spec = dataclasses.replace(spec, nodes=spec.nodes or 2, has_probes=True)
            ranks = most_ranks(settings)
        elif self.purpose.expects_hangs:
            spec = dataclasses.replace(spec, has_probes=True)
        profilers: dict[str, list[Kind]] = {"--exact": ["exact"]} if settings.exact else {}
        if settings.profile:
            profilers["--profile"] = (
                ["sampled"] if self.purpose.keeps_stacks else ["sampled", "exact"]
            )
        testbeds = 1 if self.patch else len(cells) or MAX_CELLS
        request = TestbedRequest(self.launcher, spec, self.versions, ranks, testbeds, profilers)
        return DRIVERS[self.draft.method.driver].connect(request)

    def asked(self) -> Recipe:
        """Give the recipe, on a connection of its own if the nodes must be asked."""
        if self.knows_its_cells and not self.providers_to_ask:
            return self.recipe(None)
        # A program shows its cells by running, and a lab's boot takes all cores.
        disturbs = bool(programs_of(self.settings)) or self.launcher.emulated
        with self.connect(measures=disturbs) as connection:
            return self.recipe(connection.testbeds[0])


def plan(
    names: Sequence[str],
    settings: Settings,
    purpose: Purpose | None = None,
    given: Mapping[str, Version] = {},
    build: str | None = None,
) -> Planner:
    """Check all that can be checked before anything is started, and find or build the versions."""
    settings, purpose = checks.checked(names, settings), purpose or Purpose()
    if purpose.takes_one_cell and settings.survey:
        raise UsageError(f"{purpose.command} takes one cell. Take `survey` out of the config.")
    planner = Planner([], [], settings, purpose, find_launcher(TestbedSpec.of(settings)))
    planner.recipe(None)  # Refuse a bad matrix before anything is built.
    named, versions = sides.load(names, settings, given, build)
    if any(version.is_raw for version in versions):  # raw has no endpoint to keep
        purpose = dataclasses.replace(purpose, has_sweeps=False)
    planner = dataclasses.replace(planner, sides=named, versions=versions, purpose=purpose)
    if not purpose.follows_the_diff:
        return planner
    patches.require_one_build_script(versions)
    if patch := changes_between(named, versions, settings):
        return dataclasses.replace(planner, patch=patch)
    cells = cells_for_a_patch(versions, settings) if planner.knows_its_cells else ()
    return dataclasses.replace(planner, patch_cells=cells)
