"""How a survey measures each of its cells: more briefly than `compare`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from fabdiff.drivers.driver import DrivenTestbed
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Method, Side
from fabdiff.model.metrics import METRICS, TAIL
from fabdiff.model.providers import provider_of
from fabdiff.model.settings import Settings
from fabdiff.model.survey import LARGE_LOSS, Offer, Question, SurveyMethod
from fabdiff.model.sweeps import endpoint_kind
from fabdiff.model.version import RAW
from fabdiff.planning.provider_defaults import gives_wakeups
from fabdiff.planning.recipe import ExactRecipe, Recipe
from fabdiff.planning.survey.matrix import survey_cells, wanted_providers
from fabdiff.planning.survey.mixed import mixed_cells
from fabdiff.planning.survey.questions import asked_of
from fabdiff.planning.survey.uses import USE_BY_NAME

_SECONDS_IN_TURNS, _WARMUP_IN_TURNS = 0.002, 0.0005
_SECONDS_FOR_A_LEAK = 0.04
_FEWEST_PACED_MESSAGES = 40  # A trial has five turns or more, and each needs eight.
_LEAST_WINDOW_SECONDS, BRIEF_WARMUP = 0.01, 0.002
_LONGEST_WINDOW_SECONDS = 0.013
_SECONDS_IF_MIXED = 0.001
_SHARE_OF_THE_USUAL_WINDOW, _SHARE_WITH_NO_LOAD = 0.05, 0.2
_LONGEST_WITH_NO_LOAD = 0.06
# A thread now and then keeps a core for a whole tick of the scheduler.
_LEAST_WITH_THREADS = 0.03
# The cells that are added later may have this many tests, and so many more for each planned cell.
_TESTS_FOR_ADDED_CELLS, _MORE_FOR_EACH_CELL = 600, 2
_LONG_PATHS = {
    "stream": "stream",
    "tagged": "stream",
    "pingpong": "ping-pong",
    "tagged-pingpong": "ping-pong",
    "unexpected": "unexpected",
}


def brief_window(cell: Cell, slowness: float) -> float:
    """Shorten the window, unless messages pile up on verbs, where an RNR stall needs it."""
    if cell.on_base:
        return _SECONDS_IF_MIXED * slowness
    usual = cell.workload.seconds
    if not cell.workload.speed:  # It waits for something, or for nothing to happen.
        usual = min(_LONGEST_WITH_NO_LOAD, _SHARE_WITH_NO_LOAD * usual)
    elif not (cell.uses_verbs and cell.workload.ends_in_flight):
        usual = min(_LONGEST_WINDOW_SECONDS, _SHARE_OF_THE_USUAL_WINDOW * usual)
    least = _LEAST_WITH_THREADS if cell.has_threads else _LEAST_WINDOW_SECONDS
    return max(usual, least * slowness)


@dataclass
class SurveyRecipe(Recipe):
    offers: dict[str, list[Offer]]  # by the label of each side that is compared
    by_release: tuple[str, ...]  # those labels, the oldest release first
    questions: list[Question]

    policy = "survey"

    def window(self, cell: Cell) -> float:
        return brief_window(cell, self.launcher.slowness)

    def seconds_in_turns(self, cell: Cell) -> float:
        """A CQ that overflows allocates for each message, and a leak there needs many to show."""
        overflows = 0 < int(cell.values.get("cq_size", 0)) < int(cell.values.get("window", 0))
        return _SECONDS_FOR_A_LEAK if overflows and not cell.sleeps else _SECONDS_IN_TURNS

    def warmups(self) -> tuple[float, float]:
        return BRIEF_WARMUP, _WARMUP_IN_TURNS

    def takes_turns(self, cell: Cell) -> bool:
        """Turns would be given up for a provider's own threads or a low rate, at a pair's cost."""
        seconds = self.settings.duration or self.seconds_in_turns(cell)
        is_sparse = seconds * float(cell.values.get("rate", math.inf)) < _FEWEST_PACED_MESSAGES
        needs_none = cell.has_progress_thread or is_sparse or cell.only_has_to_work
        return super().takes_turns(cell) and not needs_none

    @cached_property
    def _with_a_speed(self) -> list[Cell]:
        return [cell for cell in self.cells if not cell.only_has_to_work]

    def followers(self) -> list[Cell]:
        """Memory and start-up are judged in a kind's first cell, and its first with many peers."""
        firsts: dict[object, Cell] = {}
        for cell in () if self.are_added else self._with_a_speed:
            has_many = int(cell.changed.get("connections", 0)) > 1
            firsts.setdefault((endpoint_kind(cell), has_many), cell)
        own_starts = set(firsts.values())
        return [cell for cell in self.cells if cell not in own_starts]

    def gates(self, cell: Cell) -> list[str]:
        """Drop what needs trials of its own or longer ones, and what a sound trial can lack."""
        gates = self.all_gates(cell)
        if self.settings.gates:
            return gates
        dropped = {TAIL, *(metric.name for metric in cell.workload.metrics if metric.if_missing)}
        # A rank that spins takes as much CPU as time, which is not worth a test in every cell.
        dropped |= set() if cell.sleeps else {"cpu_us_per_msg"}
        # A lone thread contends with none, and its spare work swings with every batch.
        dropped |= {"work_per_s"} if cell.values.get("threads") == 1 else set()
        return [name for name in gates if not METRICS[name].counting and name not in dropped]

    @cached_property
    def _long_cells(self) -> set[str]:
        """Choose the plainest stream, ping-pong and unexpected path of each kind of endpoint."""
        chosen: dict[object, str] = {}
        for cell in sorted(
            self._with_a_speed, key=lambda cell: len(cell.changed.keys() - {"wait", "progress"})
        ):
            if path := _LONG_PATHS.get(cell.workload.name):
                chosen.setdefault((endpoint_kind(cell), path), cell.id)
        return set(chosen.values())

    def has_long_pair(self, cell: Cell) -> bool:
        return super().has_long_pair(cell) and cell.id in self._long_cells

    def method(self) -> Method:
        method = super().method()
        use = self.settings.survey or "all"
        mixed = {cell.provider.name: cell.provider for cell in self.cells if cell.on_base}
        method.survey = SurveyMethod(
            use=use,
            offers=self.offers,
            questions=self.questions,
            of_one_version=[
                name
                for name, provider in mixed.items()
                if provider.in_shared_memory or USE_BY_NAME[use].has_one_version
            ],
        )
        method.repeats_failures = False
        method.rules = msgspec.structs.replace(
            method.rules,
            bound=0 if self.settings.exact else LARGE_LOSS,
            tests=len(method.tested())
            + _TESTS_FOR_ADDED_CELLS
            + _MORE_FOR_EACH_CELL * len(self.cells),
            planned_cells=len(self.cells),
            order=self.by_release,
            has_probes=True,
            is_brief=True,
        )
        return method


class ExactSurveyRecipe(ExactRecipe, SurveyRecipe):
    pass


def _release_order(release: str) -> tuple[list[int], bool, str]:
    """Order releases by their numbers, with 1.18.0rc1 before 1.18.0."""
    numbers, suffix = re.split(r"(?=[^\d.])|$", release, maxsplit=1)
    return [int(part) for part in re.findall(r"\d+", numbers)], not suffix, suffix


def _working_offers(
    testbed: DrivenTestbed, side: Side, settings: Settings, slowness: float
) -> list[Offer]:
    return [
        offer
        if provider_of(offer.provider).has_known_defaults
        or gives_wakeups(testbed, offer, side, slowness)
        else msgspec.structs.replace(offer, sleeping_waits=())
        for offer in testbed.offers(side.client, wanted_providers(settings))
    ]


def survey_recipe(
    usual: Recipe, sides: Sequence[Side], releases: Mapping[str, str], testbed: DrivenTestbed | None
) -> SurveyRecipe:
    """Ask the versions what they offer, and plan a survey of that. With no testbed, it is empty."""
    settings, slowness = usual.settings, usual.launcher.slowness
    compared = [side for side in sides if not side.is_floor]
    offers, cells, questions = {}, [], []
    if testbed:
        asked = {s.client: _working_offers(testbed, s, settings, slowness) for s in compared}
        offers = {side.label: asked[side.client] for side in compared}
        cells = survey_cells(offers, settings)
        libraries = [side for side in compared if side.client != RAW]
        questions = asked_of(testbed, libraries, cells, settings)
        # raw talks only to raw, and a side that the user mixed is such a try already.
        can_mix = all(side.client == side.server != RAW for side in compared)
        if can_mix and usual.purpose.has_mixed_pairs and not settings.exact:
            cells += mixed_cells(cells, offers, settings)
    compared.sort(key=lambda side: _release_order(releases[side.client]))
    order = tuple(side.label for side in compared)
    kind = ExactSurveyRecipe if settings.exact else SurveyRecipe
    return kind(settings, usual.purpose, usual.launcher, cells, offers, order, questions)
