"""Judging a night by what the nights before it knew, and recording what the next must know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fabdiff.analysis.finding import Aspect, Finding, aspect_of
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.standing import Standing
from fabdiff.base.errors import ExitCode
from fabdiff.base.text import plural
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.nightly import news
from fabdiff.commands.nightly.accepted import Acceptance
from fabdiff.commands.nightly.limits import CellLimits, Known
from fabdiff.commands.nightly.result import NightResult, Regression, exit_code_of
from fabdiff.commands.nightly.review import CellReview
from fabdiff.commands.nightly.state import Night, State
from fabdiff.model.experiment import Experiment
from fabdiff.model.settings import Settings

_Reviews = dict[str, CellReview]


def _unproven_cells(finding: Finding, proven: Sequence[str], reviews: _Reviews) -> set[str]:
    """Give the cells in which a survey does not try to prove a finding that it has in `proven`."""

    def traffic(key: str) -> tuple[object, object]:
        return reviews[key].cell.cell["provider"], reviews[key].cell.cell["workload"]

    shown = set(map(traffic, proven))
    return {*finding.alike, *(key for key in reviews if traffic(key) in shown)}


def _part_of_the_news(
    comparison: Comparison, reviews: _Reviews, new: Sequence[Regression]
) -> dict[str, list[str]]:
    """Give the gates that tonight's alarm speaks for if they look worse, by the cell's id."""
    found: dict[str, list[str]] = {}
    survey = comparison.result.survey
    told = {(loss.id, aspect_of(loss.metric or "")) for loss in new}
    findings = survey.findings if survey else []
    for finding in findings:
        if proven := [key for key in finding.proven if (key, finding.aspect) in told]:
            # CPU that follows the speed has no finding of its own.
            aspects = {finding.aspect, Aspect.CPU if finding.aspect is Aspect.SPEED else None}
            for key in _unproven_cells(finding, proven, reviews):
                gates = (name for name in reviews[key].gates if aspect_of(name) in aspects)
                found.setdefault(key, []).extend(gates)
    return found | {loss.id: list(reviews[loss.id].gates) for loss in new if loss.id in reviews}


def _remember(known: Known, reviews: _Reviews, news: Mapping[str, list[str]], night: str) -> None:
    for key, review in reviews.items():
        known[key] = review.announce(night, news[key]) if key in news else review.still_known()
        if not known[key]:
            del known[key]


@dataclass(frozen=True)
class NightJudge:
    night: Night
    state: State
    accepted: Sequence[Acceptance]
    settings: Settings

    def _limits(self, against: str, cell_id: str, secondary: Sequence[str] = ()) -> CellLimits:
        """Gather a cell's limits. An accepted ceiling holds only against the baseline."""
        accepted = [found for found in self.accepted if found.covers(cell_id)]
        if against != "baseline":
            accepted = [acceptance for acceptance in accepted if acceptance.failure]
        known = self.state.known_against(against).get(cell_id, {})
        return CellLimits(known, accepted, self.night.date, secondary)

    def ceilings(self, against: str, draft: Experiment) -> dict[str, dict[str, float]]:
        """Give the factors that a run is to measure gates against, by the cell's id.

        A policy leaves a cell at its first proven loss, unless the cell has a ceiling.
        """
        found: dict[str, dict[str, float]] = {}
        for acceptance in self.accepted:
            if acceptance.metric:
                found.setdefault(acceptance.id, {})[acceptance.metric] = 1
        for key, gates in self.state.known_against(against).items():
            found.setdefault(key, {}).update(dict.fromkeys(gates, 1))
        for cell in draft.matrix():  # The gates of a survey or a program are not known yet.
            is_limited = cell.id in found or self.settings.expectation(cell.values)
            if is_limited and not cell.workload.is_program:
                watched = set(draft.method.watched.get(cell.id, ())) & set(found.get(cell.id, ()))
                found[cell.id] = dict.fromkeys([*draft.method.gates[cell.id], *watched], 1)
        for key, factors in found.items():
            limits = self._limits(against, key)
            factors |= {name: limit.factor for name in factors if (limit := limits.of(name))}
        return found

    def _held(self, review: CellReview | None) -> dict[str, Standing]:
        """Pick the gates that may step, so long as they stay within their ceilings."""
        if not review:
            return {}
        is_expected = self.settings.expectation(review.cell.cell)
        return {
            name: standing
            for name, standing in review.gates.items()
            if is_expected or ((limit := review.limits.of(name)) and limit.accepted)
        }

    def _review(self, comparison: Comparison, baseline: _Reviews | None = None) -> _Reviews:
        """Review the comparison with the baseline, or given that review, the other one."""
        against, run = "baseline" if baseline is None else "previous", comparison.run
        judge, reviews = Judge(run), {}
        for cell in comparison.result.cells:
            secondary = [name for name, gate in cell.gates().items() if gate.secondary]
            held = None if baseline is None else self._held(baseline.get(cell.id))
            limits = self._limits(against, cell.id, secondary)
            reviews[cell.id] = CellReview(run, judge, cell, limits, held)
        return reviews

    def _learn_expected(self, baseline: Comparison) -> None:
        """Take the first loss of each expected gate as known, so that it gets a ceiling."""
        for key, review in self._review(baseline).items():
            if self.settings.expectation(review.cell.cell) and review.having(Standing.WORSE):
                unknown = review.gates.keys() - review.limits.known.keys()
                self.state.known[key] = review.announce(self.night.name, unknown)

    def _end_acceptances(self, reviews: _Reviews) -> Iterator[str]:
        """End a cell's accepted losses once one is past its limits or all are gone; give notes."""
        for review in reviews.values():
            limits, gates = review.limits, review.cell.gates()
            if not (own := [a for a in limits.accepted if a.subject in gates]):
                continue
            is_gone = all(gates[acceptance.subject].not_worse for acceptance in own)
            if is_gone or any(review.gates[a.subject] is Standing.WORSE for a in own):
                self.state.ended += [acceptance.key for acceptance in own]
            if is_gone:
                yield f"{review.cell.label} is no longer worse, so its acceptance has ended."
        if absent := {acceptance.id for acceptance in self.accepted} - reviews.keys():
            yield (
                f"Tonight's matrix lacks {plural(len(absent), 'cell')} that "
                "`fabdiff accept --list` names, so those limits were not checked."
            )

    def _is_settled(self, previous: Comparison, baseline: Comparison) -> bool:
        """Say whether the comparison with the library before passes, once its news is out."""
        reviews = self._review(previous, self._review(baseline))
        standings = {key: review.standing for key, review in reviews.items()}
        is_void = set(standings.values()) == {Standing.UNSUPPORTED}
        return is_void or exit_code_of(previous.result, standings) is ExitCode.OK

    def _result(
        self, baseline: Comparison, previous: Comparison | None, reviews: news.Reviews
    ) -> NightResult:
        new, standings = news.losses(reviews, Standing.WORSE), news.standings(reviews)
        fresh = {(loss.id, loss.metric) for loss in new}
        known = (
            loss
            for review in reviews["baseline"].values()
            for loss in news.known(review, self.settings.expectation(review.cell.cell))
        )
        is_strict = not baseline.result.survey  # A survey never asks for the margin itself.
        return NightResult(
            night=self.night.name,
            standings=standings,
            new=new,
            failed=news.failures(reviews, proven=True),
            suspects=news.failures(reviews, proven=False) + news.losses(reviews, Standing.SUSPECT),
            known=[loss for loss in known if (loss.id, loss.metric) not in fresh],
            undecided=sorted(
                key
                for key, standing in standings.items()
                if standing.exit_code(strict=is_strict) is ExitCode.INCONCLUSIVE
            ),
            baseline=baseline.result,
            previous=previous.result if previous else None,
        )

    def judge(self, comparisons: Mapping[str, Comparison]) -> NightResult:
        """Give the night's result, and put what the next night must know into the state."""
        baseline, previous = comparisons["baseline"], comparisons.get("previous")
        if self.settings.expect:
            self._learn_expected(baseline)
        reviews = {"baseline": self._review(baseline)}
        if previous:
            reviews["previous"] = self._review(previous, reviews["baseline"])
        result = self._result(baseline, previous, reviews)
        result.notes += self._end_acceptances(reviews["baseline"])
        for against, own in reviews.items():
            told = _part_of_the_news(comparisons[against], own, result.new)
            _remember(self.state.known_against(against), own, told, self.night.name)
        if previous and self._is_settled(previous, baseline):
            self.state.unsettled = None
        return result
