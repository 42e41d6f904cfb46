"""What a workaround must not break, and what it costs."""

import dataclasses
from dataclasses import dataclass, field
from typing import NamedTuple

from fabdiff.analysis.causes import by_cause
from fabdiff.analysis.finding import Aspect
from fabdiff.analysis.gathering import lead_of, losses
from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.standing import Standing
from fabdiff.analysis.survey_headline import in_one_line
from fabdiff.commands.triage.case import Case, Change
from fabdiff.commands.triage.measuring import Work
from fabdiff.model.cells import MIXED_AXIS
from fabdiff.model.experiment import Side
from fabdiff.model.providers import provider_of
from fabdiff.model.scenario import FEWEST_SEEDS
from fabdiff.model.survey import SMALL_LOSS
from fabdiff.model.trial import ROLES, crashed_in
from fabdiff.model.version import Version
from fabdiff.planning.planner import plan
from fabdiff.planning.recipe import Purpose
from fabdiff.planning.survey.probes import latency_workload, rate_workload
from fabdiff.runner.loop import measure

_PURPOSE = Purpose(has_long_pairs=False, expects_hangs=True)
_SIZES, _MIXED_SIZES = [64, 2**16], [64, 2**20]
_PAIRS_FOR_A_COST, _MOST_SECONDS = 14, 60
_MOST_SEEDS = 3 * FEWEST_SEEDS
_BROKEN = (Standing.FAILED, Standing.SUSPECT)


@dataclass
class Vetted:
    objection: str | None = None
    costs: list[str] | None = None
    caveats: list[str] = field(default_factory=list)


class _Compared(NamedTuple):
    result: Result
    failed: list[CellResult]  # on the second side; the first may have the finding's failure


@dataclass(frozen=True)
class _Vetter:
    case: Case
    change: Change
    work: Work

    @property
    def _endpoint(self) -> str:
        is_connected = provider_of(self.case.provider).is_plain_verbs
        return str(self.case.lead.cell.get("endpoint", "msg" if is_connected else "rdm"))

    def _compare(
        self, name: str, sides: list[tuple[Version, str | None]], trials: int, **axes: object
    ) -> _Compared:
        """Compare two versions, each of which may have another provider than the finding's."""
        own = {"provider": [self.case.provider], "endpoint": [self._endpoint], "wait": ["spin"]}
        budget = max(1, min(self.work.require_time(), _MOST_SECONDS))
        settings = self.case.on_the_same_nodes(
            axes=own | axes, trials=trials, budget=budget, counting=False, margin=SMALL_LOSS
        )
        versions = {version.name: version for version, _ in sides}
        planner = plan(list(versions), settings, _PURPOSE, given=versions)
        named = [Side(v.name, v.name, v.name, provider=provider) for v, provider in sides]
        out = self.work.directory / "-".join([name, *versions])
        run = measure(dataclasses.replace(planner, sides=named), out, resume=True)
        result = judge_run(run)
        if any(cell.standing.is_unknown for cell in result.cells):
            self.work.require_time()
        failed = [c for c in result.cells if c.failure and run.of(c.id, c.new).failure]
        return _Compared(result, failed)

    def _with_and_without(self, name: str, trials: int, **axes: object) -> _Compared:
        kept = self.case.kept and self.case.kept.pinned
        version = kept if kept and self.change.is_on_kept else self.case.bad
        sides = [(version, None), (self.change.applied_to(version), self.change.provider)]
        return self._compare(name, sides, trials, **axes)

    def _can_talk(self, change: Change) -> bool:
        old, new = (self.case.kept and self.case.kept.pinned) or self.case.good, self.case.bad
        old = change.applied_to(old) if change.is_on_kept or change.provider else old
        new = new if change.is_on_kept else change.applied_to(new)
        if old.name == new.name:
            return True
        axes = {"workload": [latency_workload(self._endpoint)], "size": _MIXED_SIZES}
        sides = [(old, change.provider), (new, change.provider)]
        result, _ = self._compare("mixed", sides, 2, **axes, **{MIXED_AXIS: list(ROLES)})
        return all(cell.standing.passes for cell in result.cells)

    def _breaks_a_pair(self) -> bool:
        if self.case.finding.aspect is Aspect.MIXED:
            return not self._can_talk(self.change)
        is_mixable = self.case.could_talk and not provider_of(self.case.provider).in_shared_memory
        return is_mixable and not self._can_talk(self.change) and self._can_talk(Change())

    def _still_fails(self, scenarios: Result) -> bool:
        """Say whether other seeds fail as the finding's scenario did, even with the change."""
        lead = self.case.lead
        searches = (cell.search for cell in scenarios.cells if cell.search and lead.is_scenario)
        return any(
            fault.failure == lead.failure
            and (lead.failure != "crash" or fault.what == crashed_in(lead.frames))
            for search in searches
            for fault in (*search.shared, *search.excused, *search.doubts)
        )

    def _scenarios(self) -> Result:
        """Only the seeds that pass without the change can tell, so a faulty version needs more."""
        for seeds in (FEWEST_SEEDS, _MOST_SEEDS):
            result, _ = self._with_and_without("scenarios", seeds, workload=["scenario"])
            if all(cell.standing is not Standing.PARTLY_MEASURED for cell in result.cells):
                break
        return result

    def vet(self) -> Vetted:
        if self._breaks_a_pair():
            return Vetted("old and new cannot talk with it")
        scenarios = self._scenarios()
        if broken := next((cell for cell in scenarios.cells if cell.standing in _BROKEN), None):
            return Vetted(f"it fails a scenario ({broken.reason})")
        if self._still_fails(scenarios):
            return Vetted("other scenarios still fail in the same way")
        workloads = [latency_workload(self._endpoint), rate_workload(self._endpoint)]
        survey, failed = self._with_and_without(
            "costs", _PAIRS_FOR_A_COST, workload=workloads, size=_SIZES
        )
        if failed:
            return Vetted(f"it fails {failed[0].label} ({failed[0].reason})")
        found = [first for first, *_ in by_cause(losses(survey.cells), survey)]
        caveats = [
            f"Scenarios gave no answer: {(cell.reason or cell.standing).partition(';')[0]}"
            for cell in scenarios.cells
            if cell.standing.is_unknown or cell.standing is Standing.UNSUPPORTED
        ]
        if unknown := sum(bool(c.failure) or c.standing.is_unknown for c in survey.cells):
            caveats.append(f"Its cost is open in {unknown} of {len(survey.cells)} cells")
        costs = [in_one_line(one, lead_of(survey, one)) for one in found if one.metric]
        if other := self.change.provider:
            costs = [f"{other} {text.partition(' ')[2]}" for text in costs]
        return Vetted(None, costs if unknown < len(survey.cells) else None, caveats)


def vet(case: Case, change: Change, work: Work) -> Vetted:
    if not case.provider:
        return Vetted(caveats=["The program's provider is not known, so nothing else was checked"])
    return _Vetter(case, change, work).vet()
