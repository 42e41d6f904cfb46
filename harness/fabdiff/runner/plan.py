"""What a comparison will measure, and how long that should take."""

import dataclasses
import functools
import shutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fabdiff.analysis.gates import gate_alpha, margin_of
from fabdiff.base.errors import UsageError, unknown
from fabdiff.drivers import DRIVERS
from fabdiff.drivers.driver import HOW_TO_INSTALL_VALGRIND, DrivenTestbed, Driver, TestbedRequest
from fabdiff.model.catalogue import CATALOGUE, Catalogue
from fabdiff.model.cells import MAX_CELLS, Cell, expand, has_known_defaults
from fabdiff.model.metrics import (
    COLLAPSE_RATE,
    EVENT_PREFIX,
    EXACT_GATES,
    EXACT_METRICS,
    METRICS,
    PROGRAM_GATES,
    Metric,
    with_users_own,
)
from fabdiff.model.program_cells import ProgramCell, programs_of, starts_of
from fabdiff.model.program_matrix import ProgramMatrix, matrix_of
from fabdiff.model.run import Header, Method, Side, judged
from fabdiff.model.settings import Settings
from fabdiff.model.survey import LARGE_LOSS, Offer, SurveyMethod
from fabdiff.model.trial import LATE_SHARE, LONG_SECONDS, Kind
from fabdiff.model.version import RAW, Version
from fabdiff.nodes.launchers import find_launcher
from fabdiff.nodes.launchers.launcher import Launcher
from fabdiff.runner import fitting, pilots
from fabdiff.runner.default_gates import OF_A_PROGRAM, default_gates, long_twins, with_totals
from fabdiff.runner.survey import matrix
from fabdiff.runner.survey import method as survey_method
from fabdiff.stats.betting import fewest_pairs
from fabdiff.stats.verdicts import INTERVAL_ALPHA
from fabdiff.store.hints_file import hints_for_trials
from fabdiff.versions import alike, naming, registry, sources
from fabdiff.versions.lock import resolve_listed

MAX_SIDES = 32
# With no budget given, cells that pass are refined for this long, or for what a verdict in each
# takes. Those that do not pass yet get this many times as long.
_USUAL_SECONDS, PATIENCE_WITHOUT_A_BUDGET = 60, 3
_LONGEST_LONG_WINDOW = LONG_SECONDS / (1 - LATE_SHARE)
# In a shorter window, an ordinary pause of the scheduler would look like a tenfold collapse.
LEAST_WINDOW_SECONDS = 0.05
# Turns cancel so much noise that more starts are worth more than longer ones.
SECONDS_IN_TURNS = 0.025
_WARMUP_IN_TURNS = 0.005
# With its hand-overs, a trial in turns takes this many times its timed part.
_COST_OF_TURNS = 2
_ROUNDS_TO_EXPLAIN = 3
_SECONDS_FOR_AN_EXACT_TRIAL, _EXACT_SLOWNESS_OF_EMULATION = 1.25, 12
MOST_EXACT_ROUNDS = 3
ROUNDS_FOR_AN_INTERVAL = fewest_pairs(INTERVAL_ALPHA / 2)


def rounds_without_a_gate(kind: Kind, *, emulated: bool) -> int:
    """Return the most rounds for a kind of trial that no gate needs.

    Times get an interval, and counts enough to explain a change. Emulated trials are slow.
    """
    if emulated:
        return 2
    return ROUNDS_FOR_AN_INTERVAL if kind == "timing" else _ROUNDS_TO_EXPLAIN


def _warmups(settings: Settings, *, emulated: bool) -> tuple[float, float]:
    """Give the warm-up of a separate start, and the shorter one of turns, which have lead-ins."""
    if "warmup" in settings.given or emulated:
        return settings.warmup, settings.warmup
    if settings.survey:
        return survey_method.WARMUP_APART, survey_method.WARMUP_IN_TURNS
    return settings.warmup, _WARMUP_IN_TURNS


def metrics_of(settings: Settings) -> dict[str, Metric]:
    if settings.exact:
        return EXACT_METRICS
    return with_users_own(METRICS, settings.events, settings.alongside_better)


def check_gates(settings: Settings) -> None:
    """Refuse gates and margins on metrics that the other settings do not measure."""
    # A config's margins may serve runs of both kinds.
    margins = (n for n in settings.margins if n not in METRICS and n not in EXACT_METRICS)
    for name in (*settings.gates, *margins):
        if name in PROGRAM_GATES and not (settings.run or settings.programs):
            raise UsageError(f"{name} is for a program of your own. Add --run CMD.")
        if name == COLLAPSE_RATE and not settings.exact:
            raise UsageError(f"{name} is for bisect. To compare collapses, use `fabdiff hunt`.")
        if name in metrics_of(settings) or settings.run or settings.programs:
            continue  # Only its first start tells what a program prints.
        if settings.exact:
            raise UsageError(f"--exact has no {name}. Gate on one of: {', '.join(EXACT_METRICS)}.")
        fix = "--exact" if name in EXACT_METRICS else f"--event {name.removeprefix(EVENT_PREFIX)}"
        raise UsageError(f"{name} is not counted. Add {fix}.")


def _check_exact(names: Sequence[str], settings: Settings) -> None:
    for flag, is_given in (
        ("raw", RAW in names and RAW not in (*registry.names(), *settings.versions)),
        ("--event", settings.events),
        ("--alongside", settings.alongside),
    ):
        if is_given:
            raise UsageError(f"--exact counts libfabric's own work alone. Leave out {flag}.")
    # The nodes are asked later too, but by then a build or a boot has taken minutes.
    if settings.on.lower() in ("local", "lab") and not shutil.which("valgrind"):
        raise UsageError(f"--exact needs valgrind. {HOW_TO_INSTALL_VALGRIND}")


def _cells_with_programs(names: Sequence[str], settings: Settings) -> list[Cell]:
    only_programs = settings.measures_only_programs
    for flag, is_given in (
        ("--exact", settings.exact),
        ("survey", settings.survey),
        ("raw", settings.floor or (RAW in names and RAW not in registry.names())),
        ("--hints", settings.hints and only_programs),
        *((f"the axis {axis}", only_programs and axis != "size") for axis in settings.axes),
    ):
        if is_given:
            raise UsageError(
                f"{flag} is for the built-in workloads, and a program decides such things itself. "
                "Leave it out; --parameter gives a program axes of its own."
            )
    built_in = (
        expand(settings.axes, settings.exclude) if settings.axes and not only_programs else []
    )
    return [*built_in, *starts_of(programs_of(settings))]


@dataclass(frozen=True)
class Plan:
    sides: list[Side]
    versions: list[Version]
    cells: list[Cell]
    settings: Settings
    launcher: Launcher
    mode: str = "compare"
    driver_name: str = "native"
    survey: SurveyMethod | None = None
    rows: ProgramMatrix | None = None  # what its programs print, once they have been started
    long_cells: Collection[str] | None = None  # the ids of those with a long pair, if not all
    is_fitted: bool = False  # the providers whose defaults are not known have been asked
    ceilings: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    changed_functions: list[str] = dataclasses.field(default_factory=list)
    last_run: Path | None = None  # its pairs count too, if it measured the same in the same way

    def with_settings(self, **changes: object) -> "Plan":
        return dataclasses.replace(self, settings=self.settings.replace(**changes))

    @property
    def driver(self) -> Driver:
        return DRIVERS[self.driver_name]

    @property
    def metrics(self) -> dict[str, Metric]:
        return metrics_of(self.settings) | (self.rows.metrics if self.rows else {})

    @property
    def catalogue(self) -> Catalogue:
        own = {cell.workload.name: cell.workload for cell in self.cells}
        programs = (workload for workload in own.values() if workload.is_program)
        return msgspec.structs.replace(CATALOGUE, workloads=(*CATALOGUE.workloads, *programs)).part(
            own
        )

    def _takes_turns(self, cell: Cell) -> bool:
        if self.settings.exact:
            return False
        # The user's own check gives one figure for a trial, which turns would share.
        is_wanted = self.settings.turns and self.mode == "compare" and not self.settings.alongside
        # Turns would be given up for the sockets provider's threads, at the cost of a pair.
        is_futile = self.settings.survey and cell.values["provider"] == "sockets"
        return is_wanted and cell.workload.takes_turns and not is_futile

    def _gates_among_programs(self, cell: Cell) -> list[str]:
        """Keep those of the user's gates that this cell has."""
        workload, metrics = cell.workload, self.metrics
        printed = self.rows.figures.get(cell.id, ()) if self.rows else ()
        return [
            name
            for name in self.settings.gates
            if name in printed
            or (
                name in metrics
                and name not in workload.printed
                and metrics[name].applies_to(workload)
            )
        ]

    @functools.cached_property
    def _first_of_each_start(self) -> set[str]:
        return {cell.id for cell in {c.start: c for c in reversed(self.cells)}.values()}

    def _gates_of_program(self, cell: Cell) -> list[str]:
        """All rows of a start share its time and memory, so its first cell gates on those."""
        if named := self._gates_among_programs(cell):
            return named
        gates = list(self.rows.gates[cell.id]) if self.rows else []
        if cell.id in self._first_of_each_start:
            gates += OF_A_PROGRAM
        if self.settings.alongside:
            gates.append("alongside_status")
        return list(dict.fromkeys(gates))

    def _gates(self, cell: Cell) -> list[str]:
        settings, in_turns = self.settings, self._takes_turns(cell)
        if settings.exact:
            return settings.gates or list(EXACT_GATES)
        if cell.workload.is_program:
            return self._gates_of_program(cell)
        if named := self._gates_among_programs(cell) if self.has_programs else settings.gates:
            return with_totals(named) if in_turns else named
        gates = default_gates(cell, settings, in_turns=in_turns)
        return survey_method.gates(cell, gates) if settings.survey else gates

    def _watched(self, cell: Cell) -> list[str]:
        """List the metrics of a cell's long pair, unless its usual window is as long."""
        settings = self.settings
        is_wanted = settings.long and self.mode == "compare" and not cell.workload.is_program
        is_chosen = not settings.survey if self.long_cells is None else cell.id in self.long_cells
        is_brief = (settings.duration or cell.workload.seconds) < _LONGEST_LONG_WINDOW
        if settings.exact or not (is_wanted and is_chosen and is_brief):
            return []
        if settings.gates or not settings.survey:
            return long_twins(self._gates(cell))
        return long_twins(default_gates(cell, settings, in_turns=self._takes_turns(cell)))

    @functools.cached_property
    def method(self) -> Method:
        duration, slowness = self.settings.duration, self.launcher.slowness
        is_survey = bool(self.settings.survey)
        least = survey_method.LEAST_WINDOW_SECONDS if is_survey else LEAST_WINDOW_SECONDS

        def window(cell: Cell) -> float:
            if cell.workload.is_program:
                return 1  # A program has no window, and a history must see no change in this.
            usual = survey_method.window(cell) if is_survey else cell.workload.seconds
            return duration or round(max(usual, least * slowness), 9)

        def in_turns(cell: Cell) -> float:
            usual = survey_method.seconds_in_turns(cell) if is_survey else SECONDS_IN_TURNS
            return duration or round(usual * slowness, 9)

        emulated = self.launcher.emulated
        warmup, warmup_in_turns = _warmups(self.settings, emulated=emulated)
        margins = {
            n: margin_of(self.settings, m, emulated=emulated) for n, m in self.metrics.items()
        }
        return Method(
            driver=self.driver_name,
            windows={cell.id: window(cell) for cell in self.cells},
            gates={cell.id: self._gates(cell) for cell in self.cells},
            turns={cell.id: in_turns(cell) for cell in self.cells if self._takes_turns(cell)},
            watched={cell.id: names for cell in self.cells if (names := self._watched(cell))},
            margins={name: m for name, m in margins.items() if m != self.settings.margin},
            warmup=warmup,
            warmup_in_turns=warmup_in_turns,
            survey=self.survey,
            ceilings=self.ceilings,
            changed_functions=self.changed_functions,
        )

    @property
    def needs_offers(self) -> bool:
        return bool(self.settings.survey) and not self.cells

    @property
    def has_programs(self) -> bool:
        return self.driver_name == "program"

    @property
    def needs_pilots(self) -> bool:
        return self.has_programs and not self.rows

    @property
    def providers_to_fit(self) -> list[str]:
        is_done = self.is_fitted or self.settings.survey
        return [] if is_done else fitting.providers_to_ask(self.settings.axes)

    def _fitted_on(self, testbed: DrivenTestbed) -> "Plan":
        axes, slowness = self.settings.axes, self.launcher.slowness
        sides = [side for side in self.sides if not side.is_floor]
        fitted = {
            provider: fitting.defaults_for(testbed, provider, sides, axes, slowness)
            for provider in self.providers_to_fit
        }
        programs = [cell for cell in self.cells if cell.workload.is_program]
        cells = [*expand(axes, self.settings.exclude, fitted), *programs]
        return dataclasses.replace(self, cells=cells, is_fitted=True)

    def _with_rows(self, testbed: DrivenTestbed) -> "Plan":
        starts = [cell for cell in self.cells if isinstance(cell, ProgramCell)]
        programs, gates = programs_of(self.settings), self.settings.gates
        probe = functools.partial(
            pilots.probe_output, needs_a_figure=not gates or not set(gates) <= METRICS.keys()
        )
        probed = [probe(testbed, one, self.sides, programs[one.workload.name]) for one in starts]
        rows = matrix_of(probed, programs)
        built_in = [cell for cell in self.cells if not cell.workload.is_program]
        plan = dataclasses.replace(self, cells=[*built_in, *rows.cells], rows=rows)
        if not all(pilot.outputs for pilot in probed):
            return plan  # Its trials will say why it fails.
        names = (*self.settings.gates, *self.settings.margins)
        if strange := next((n for n in names if n not in {*plan.metrics, *EXACT_METRICS}), None):
            raise unknown("metric", strange, [*rows.metrics, *PROGRAM_GATES])
        cells = [c for c in plan.cells if not self.settings.gates or plan._gates_among_programs(c)]
        if not cells:
            raise UsageError(
                f"the program has no {self.settings.gates[0]}. Gate on one of: "
                f"{', '.join([*rows.metrics, *PROGRAM_GATES, 'rss_bytes', 'syscalls_per_msg'])}."
            )
        return dataclasses.replace(plan, cells=cells)

    def as_begun(self, header: Header) -> "Plan":
        """Take a program's cells from its run, which knows how long a start takes."""
        if not self.needs_pilots:
            return self
        rows = ProgramMatrix(gates=header.method.gates, metrics=header.metric_by_name)
        return dataclasses.replace(self, cells=header.matrix(), rows=rows)

    def completed_on(self, testbed: DrivenTestbed) -> "Plan":
        if self.providers_to_fit:
            return self._fitted_on(testbed).completed_on(testbed)
        if self.needs_pilots:
            return self._with_rows(testbed)
        return self._with_offers(testbed) if self.needs_offers else self

    def _working_offers(
        self, testbed: DrivenTestbed, side: Side, providers: Sequence[str]
    ) -> list[Offer]:
        return [
            offer
            if has_known_defaults(offer.provider)
            or fitting.gives_wakeups(testbed, offer, side, self.launcher.slowness)
            else msgspec.structs.replace(offer, sleeping_waits=())
            for offer in testbed.offers(side.client, providers)
        ]

    def _with_offers(self, testbed: DrivenTestbed) -> "Plan":
        """Ask the versions what they offer, and plan a survey of that."""
        compared = [self.sides[0], *judged(self.sides)]
        providers = matrix.wanted_providers(self.settings)
        asked = {s.client: self._working_offers(testbed, s, providers) for s in compared}
        offers = {side.label: asked[side.client] for side in compared}
        cells = matrix.survey_cells(offers, self.settings)
        plan = dataclasses.replace(self, cells=cells, long_cells=survey_method.long_cells(cells))
        releases = {version.name: version.release for version in self.versions}
        compared.sort(key=lambda side: survey_method.release_order(releases[side.client]))
        survey = SurveyMethod(
            use=self.settings.survey or "all",
            offers=offers,
            by_release=[side.label for side in compared],
            large_loss=0 if self.settings.exact else LARGE_LOSS,
            planned=len(plan.cells),
            tests=survey_method.tests_with_room(plan.method),
        )
        return dataclasses.replace(plan, survey=survey)

    def asked(self) -> "Plan":
        """Return the plan with its cells, after asking the nodes whatever those depend on."""
        if not (self.needs_offers or self.needs_pilots or self.providers_to_fit):
            return self
        with self.driver.connect(self.request()) as connection:
            return self.completed_on(connection.testbeds[0])

    def request(self) -> TestbedRequest:
        settings = self.settings
        if not settings.survey:
            ranks = max(cell.ranks for cell in self.cells)
            return TestbedRequest(
                self.launcher, settings, self.versions, ranks, len(self.cells), self.mode == "hunt"
            )
        # A few cells with many ranks are no reason to queue for a node each.
        settings = settings.replace(nodes=settings.nodes or 2)
        ranks = matrix.most_ranks(settings)
        return TestbedRequest(self.launcher, settings, self.versions, ranks, MAX_CELLS)

    def rounds_for_a_verdict(self) -> int:
        """Return the fewest rounds in which a change in a time can be called, however large."""
        return fewest_pairs(gate_alpha(self.method, self.sides))

    def seconds_for(self, rounds: int) -> float:
        """Estimate the time of this many rounds of every cell."""
        if self.settings.exact:
            trials = rounds * len(self.sides) * sum(not c.why_not_exact() for c in self.cells)
            slowness = _EXACT_SLOWNESS_OF_EMULATION if self.launcher.emulated else 1
            return trials * _SECONDS_FOR_AN_EXACT_TRIAL * slowness
        settings, metrics, seconds = self.settings, self.metrics, 0.0
        for cell in {cell.start: cell for cell in self.cells}.values():
            gated = any(metrics[gate].counting for gate in self.method.gates[cell.id])
            counting = settings.counting * (rounds if gated else 1)
            trial = self.method.windows[cell.id] + self.method.warmup
            if cell.workload.is_program:
                trial = cell.workload.seconds
            elif in_turns := self.method.turns.get(cell.id):
                trial = _COST_OF_TURNS * in_turns + self.method.warmup_in_turns
            overhead = self.launcher.trial_overhead * cell.ranks / 2
            seconds += (rounds + counting) * (trial + overhead)
            if cell.id in self.method.watched:
                seconds += _LONGEST_LONG_WINDOW + overhead
        return seconds * len(self.sides)

    def budget(self) -> float:
        """Return the budget. The default leaves even a noisy cell the time to pass."""
        if self.settings.budget:
            return self.settings.budget
        if self.settings.survey and not self.settings.exact:
            return survey_method.BUDGET_SECONDS
        if self.settings.trials or self.settings.exact:
            return float("inf")
        usual = max(_USUAL_SECONDS, 1.5 * self.seconds_for(self.rounds_for_a_verdict()))
        return PATIENCE_WITHOUT_A_BUDGET * usual

    def expected_seconds(self) -> float:
        """Return the longest that the run should take; it ends once every cell is decided."""
        trials = self.settings.trials
        if self.settings.exact:
            rounds = 1 if self.settings.stop_early else trials or MOST_EXACT_ROUNDS
            seconds = self.seconds_for(rounds) if self.cells else survey_method.BUDGET_SECONDS
            return min(self.budget(), seconds)
        return (
            min(self.budget(), self.seconds_for(trials)) if trials and self.cells else self.budget()
        )


def _parse_sides(
    texts: Sequence[str], listed: Collection[str]
) -> tuple[list[Side], dict[str, str]]:
    """Parse the sides, and give the text that each version's name stands for.

    `A:B` has the client on A and the server on B. A repeat becomes `A#2`.
    """
    if len(texts) > MAX_SIDES:
        raise UsageError(f"at most {MAX_SIDES} versions fit in one run. Split it.")
    is_source = functools.partial(naming.is_source, listed=listed)
    halves = [[text] if is_source(text) else text.split(":", 1) for text in texts]
    typed = {half: half for of_side in halves for half in of_side if not is_source(half)}
    seen: Counter[str] = Counter()
    sides = []
    for of_side in halves:
        names = [naming.name_among(h, typed) if is_source(h) else h for h in of_side]
        seen[label := ":".join(names)] += 1
        sides.append(Side(label + f"#{seen[label]}" * (seen[label] > 1), names[0], names[-1]))
    return sides, typed


def _with_floor(sides: list[Side], settings: Settings) -> list[Side]:
    """Make raw the floor beside two or more libfabrics. Beside one, it is judged as a version."""
    if any(RAW in (side.client, side.server) and side.client != side.server for side in sides):
        raise UsageError("raw can talk only to raw. Name it alone.")
    if settings.floor and sides and not any(side.client == RAW for side in sides):
        sides = [*sides, Side(RAW, RAW, RAW)]
    others = [side for side in sides if side.client != RAW]
    if len(others) < 2 or others[0] is not sides[0] or len(others) == len(sides):
        return sides
    return [*others, Side(RAW, RAW, RAW, is_floor=True)]


def _with_hints(settings: Settings) -> Settings:
    """Read --hints. Their provider and endpoint type stand unless the user named others."""
    if not settings.hints:
        return settings
    fields, axes = hints_for_trials(Path(settings.hints).expanduser())
    return settings.replace(hint_fields=fields, axes=axes | settings.axes)


def make_plan(
    names: Sequence[str],
    settings: Settings,
    given: Mapping[str, Version] = {},
    build: str | None = None,
) -> Plan:
    """Make the plan, and check all that can be checked before anything is started.

    A survey's plan has no cells until its versions have been asked what they offer.
    """
    check_gates(settings)
    if settings.exact:
        _check_exact(names, settings)
        settings = settings.replace(floor=False)
    settings = _with_hints(settings)
    if has_programs := bool(programs_of(settings)):
        cells = _cells_with_programs(names, settings)
    else:
        cells = [] if settings.survey else expand(settings.axes, settings.exclude)
    launcher = find_launcher(settings)
    raw_is_taken = RAW in (*registry.names(), *settings.versions)
    if raw_is_taken and settings.floor:
        raise UsageError('the floor needs the name "raw", which a version has. Rename that one.')
    sides, typed = _parse_sides(names, {*settings.versions, *given})
    sides = sides if raw_is_taken else _with_floor(sides, settings)
    used = dict.fromkeys(name for side in sides for name in (side.client, side.server))
    real = [name for name in used if raw_is_taken or name != RAW]
    listed = given
    if settings.config_file and real and not given:
        listed = resolve_listed(Path(settings.config_file), settings.versions, real)
    versions = [listed.get(name) or naming.load(typed[name], name, build) for name in real]
    alike.require(versions)
    if len(real) < len(used):
        versions.append((versions or sources.known_or_system())[0].as_raw())
    driver = "program" if has_programs else "native"
    return Plan(sides, versions, cells, settings, launcher, driver_name=driver)


def only_cell(plan: Plan, command: str) -> Cell:
    if plan.settings.survey:
        raise UsageError(f"{command} takes one cell. Take `survey` out of the config.")
    if plan.has_programs and plan.cells[1:]:
        labels = "; ".join(cell.label() for cell in plan.cells[:4]) + "; ..." * bool(plan.cells[4:])
        raise UsageError(
            f"{command} takes one cell, and there are {len(plan.cells)}: {labels}. Choose with "
            "--program, --parameter, --test or --size."
        )
    if len(plan.cells) > 1:
        raise UsageError(
            f"{command} takes one cell, and these axes give {len(plan.cells)}. Give one value each."
        )
    return plan.cells[0]
