"""The policy of scenarios: it runs seeds, repeats those that fail, and proves and shrinks them.

A run has it twice. Before the other cells, each search gets the seeds that it needs to pass, and
more if they are cheap. After them come the work that had to be put off, and further seeds.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

from fabdiff.analysis.failures import Failure, FailureVerdict
from fabdiff.analysis.gates import Judge
from fabdiff.analysis.gathering import losses
from fabdiff.analysis.judging import judge_cell
from fabdiff.analysis.scenarios import Search, Topic
from fabdiff.analysis.shrinking import Shrinking
from fabdiff.analysis.survey_headline import in_one_line
from fabdiff.drivers.driver import Job, Times
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side, judged
from fabdiff.model.scenario import FEWEST_SEEDS, WHOLE, Attempt
from fabdiff.runner.jobs import Batch, Stage, missing_jobs, rounds_done
from fabdiff.runner.policies.policy import Assignment, Policy
from fabdiff.runner.policies.profiling import Profiling

_SHARE_OF_THE_TIME = 0.2
# The seeds that a pass needs, and the first finding, may go before other cells for so long.
_LONGEST_EARLY_SHARE = 0.5
_SHARE_FOR_WHAT_WAS_PUT_OFF = 0.1
# Where seeds are cheap, a search goes on past those that it needs, for this share of the budget.
_EARLY_SHARE_OF_ONE = 0.01
_USUAL_SEEDS = 1000
# One start serves so many seeds, unless one of them fails.
_SEEDS_IN_A_START = 40
_LAST_FIRST_SEED = 10**6  # a search begins at the run's own seed, cut to a length that one can type
# A seed's cell passes after the first of these, or more if it failed only now and then. One that
# fails gets the second, so that the base can show that it fails too.
_ROUNDS_TO_PASS, _ROUNDS_IF_FAILING = 3, 6
_MOST_ROUNDS = 64
_SHARE_FOR_SHRINKING_ONE, _MOST_TRIALS_TO_SHRINK = 0.06, 400
_LONGER_TIMEOUT = 3


class Searching(Policy):
    def __init__(self, work: Assignment, *, is_early: bool) -> None:
        """It `is_early` if other cells are to follow. `work.cells` gains the cells that it adds."""
        super().__init__(work)
        self._is_early = is_early
        self._is_alone = all(cell.only_has_to_work for cell in self.run.cells.values())
        self._base, self._news = self.run.header.sides[0], judged(self.run.header.sides)
        self._searches = [cell for cell in work.cells if cell.is_search]
        self._measured: set[str] = set()  # the seeds' cells that this policy has given rounds
        self._settled: set[str] = set()  # the seeds' cells that need no more trials
        self._short = list(self._searches)  # those that may lack the seeds for a pass
        # These are the searches whose last trials may have left something to follow up.
        self._due = {topic: list(self._searches) for topic in Topic}
        self._has_a_finding = self._has_put_off_work = False

    def has_time_for(self, batch: Batch) -> bool:
        is_needed = batch.stage is not Stage.NOT_WORSE
        is_pressing = batch.stage is Stage.FIRST_PAIR or (is_needed and not self._has_a_finding)
        share = _LONGEST_EARLY_SHARE if is_pressing else _SHARE_OF_THE_TIME
        if self._is_early and self.work.elapsed() > share * self.work.deadlines.budget:
            self._has_put_off_work |= is_needed
            return False
        return super().has_time_for(batch)

    def seconds_owed(self, can_spare_time: bool) -> float:
        """Give the time that other cells must leave. A yes may need the rest of the share."""
        if math.isinf(budget := self.work.deadlines.budget):
            return 0
        lacking = _SHARE_OF_THE_TIME * budget - sum(map(self._seconds_of, self.work.cells))
        for_more_seeds = lacking if can_spare_time and self._searches else 0
        return max(for_more_seeds, _SHARE_FOR_WHAT_WAS_PUT_OFF * budget * self._has_put_off_work)

    def describe(self, batch: Batch) -> str:
        job = batch.jobs[0]
        is_shrinking = job.attempt and not job.cell.is_search
        return f"shrinking {job.cell.label()}" if is_shrinking else super().describe(batch)

    def successor(self) -> Policy:
        return Profiling(self.work)

    def _jobs(self, cell: Cell, side: Side, attempts: Iterable[Attempt]) -> list[Job]:
        """List jobs that share a start. A hang is repeated once with a longer timeout."""
        method, samples = self.run.header.method, self.run.of(cell.id, side.label)
        times = Times(method.windows[cell.id], method.warmup)

        def job(number: int, attempt: Attempt) -> Job:
            is_repeat = cell.is_search and len(samples.attempts.get(attempt, ())) == 1
            own = Job(cell, side, "search", number, times, start=0, attempt=attempt)
            return dataclasses.replace(own, timeout_factor=_LONGER_TIMEOUT if is_repeat else 1)

        first = max(samples.done["search"], default=-1) + 1
        numbered = enumerate(itertools.islice(attempts, _SEEDS_IN_A_START), first)
        return list(itertools.starmap(job, numbered))

    def _failure(self, cell: Cell, new: Side) -> Failure | None:
        """Give the failure that counts against a new version, if there is one."""
        pair = (self.run.of(cell.id, side.label) for side in (self._base, new))
        failure = Judge(self.run).failures.gravest(*pair)
        is_own = failure and not failure.is_of_base and failure.verdict < FailureVerdict.SHARED
        return failure if is_own else None

    def _rate_in_search(self, cell: Cell, new: Side) -> float:
        """Give the share of its runs that a seed failed in the search that found it, or else 1."""
        found = self.run.of(cell.running(Attempt(0)).id, new.label).attempts
        trials = found.get(cell.attempt, []) if cell.attempt else []
        return sum(trial.status != "ok" for trial in trials) / (len(trials) or 1) or 1

    def _confirming(self, cell: Cell, new: Side) -> Iterator[Batch]:
        sides, failure = [self._base, new], self._failure(cell, new)
        done, config = rounds_done(self.run, cell, sides, "timing"), self.run.header.config
        least = _ROUNDS_IF_FAILING if failure else _ROUNDS_TO_PASS / self._rate_in_search(cell, new)
        is_wanted = done < least or (failure and failure.rounds_wanted)
        # --trials counts a search's seeds, and so does not limit the proof of what it finds.
        most = _MOST_ROUNDS if self._searches else config.trials or _MOST_ROUNDS
        if (is_wanted or not (config.stop_early or self._searches)) and done < most:
            jobs = missing_jobs(self.run, cell, sides, "timing", range(done, done + 1))
            yield Batch(jobs, Stage.SUSPECT if failure else Stage.VERDICT)

    def _shrinking(self, cell: Cell, new: Side) -> Iterator[Batch]:
        """Shrink a finding. A seed that the user named is shrunk even if the base fails it too."""
        samples, failure = self.run.of(cell.id, new.label), self._failure(cell, new)
        failed = failure.trial if failure else None if self._searches else samples.failure
        has_time = samples.seconds["search"] < _SHARE_FOR_SHRINKING_ONE * self.work.deadlines.budget
        has_trials = len(samples.done["search"]) < _MOST_TRIALS_TO_SHRINK
        if failed and cell.attempt and has_trials and (has_time or self._is_alone):
            attempts = Shrinking(cell.attempt, failed, samples).next_attempts()
            yield Batch(self._jobs(cell, new, attempts), Stage.SUSPECT)

    def _settle(self, cell: Cell) -> None:
        self._settled.add(cell.id)
        for new in self._news if self._searches else ():
            lead = judge_cell(self.run, Judge(self.run), cell, new)
            for finding in losses([lead]):
                self._has_a_finding = True
                if cell.id in self._measured:
                    on = f"on {new.label}, " if self._news[1:] else ""
                    self.work.announce(on + in_one_line(finding, lead))

    def _of_seeds(self) -> Iterator[Batch]:
        for cell in (c for c in self.work.cells if c.attempt and c.id not in self._settled):
            for new in self._news:
                yield from self._confirming(cell, new)
            for new in self._news:
                yield from self._shrinking(cell, new)
            self._settle(cell)

    def _search(self, cell: Cell, new: Side) -> Search:
        pair = (self.run.of(cell.id, side.label) for side in (self._base, new))
        return Search(Judge(self.run), cell, *pair)

    def _repeat(self, cell: Cell, new: Side, attempt: Attempt, topic: Topic) -> Batch:
        """Run a program on the side that has run it less. Runs that were sound come in a row."""
        runs = {
            side: len(self.run.of(cell.id, side.label).attempts.get(attempt, ()))
            for side in (self._base, new)
        }
        side = min(runs, key=runs.__getitem__)
        count = max(1, max(runs.values()) - runs[side], runs[side] - 3)
        stage = Stage.NOT_WORSE if topic is Topic.CURE else Stage.SUSPECT
        return Batch(self._jobs(cell, side, [attempt] * count), stage)

    def _following_up(self, cell: Cell, topic: Topic) -> Iterator[Batch]:
        for new in self._news:
            for lead in self._search(cell, new).leads(topic):
                if not lead.needs_a_cell:
                    yield self._repeat(cell, new, lead.attempt, topic)
                elif added := self.work.add_cells([cell.running(lead.attempt)]):
                    self.work.cells.extend(added)
                    yield from self._of_seeds()

    def _seeds_run(self, cell: Cell, side: Side) -> int:
        return sum(one.keep == WHOLE for one in self.run.of(cell.id, side.label).attempts)

    def _seconds_of(self, cell: Cell) -> float:
        sides = self.run.header.sides
        return sum(sum(self.run.of(cell.id, side.label).seconds.values()) for side in sides)

    def _lacks_seeds(self, cell: Cell) -> bool:
        searches = (self._search(cell, new) for new in self._news)
        return any(not (one.has_enough_seeds or one.is_unusable) for one in searches)

    def _most_seeds(self, cell: Cell) -> int:
        config = self.run.header.config
        searches = [self._search(cell, new) for new in self._news]
        if all(search.is_unusable for search in searches):
            return 0
        has_its_share = not self._is_alone and (
            sum(map(self._seconds_of, self.work.cells)) >= _SHARE_OF_THE_TIME * self.run.seconds
        )
        early_seconds = _EARLY_SHARE_OF_ONE * self.work.deadlines.budget
        is_cheap = self._seconds_of(cell) < early_seconds < math.inf
        if (self._is_early and not is_cheap) or (has_its_share and not self._is_early):
            least = max(FEWEST_SEEDS, self._seeds_run(cell, self._base) + FEWEST_SEEDS // 4)
            return min(config.trials or least, least if cell in self._short else FEWEST_SEEDS)
        has_an_answer = config.stop_early and all(search.result().found for search in searches)
        usual = 2 * FEWEST_SEEDS if has_an_answer and self._is_alone else _USUAL_SEEDS
        return config.trials or usual

    def _new_seeds(self, cell: Cell, stage: Stage) -> Batch:
        """Run seeds on the side that lags. Each side fails at its own seeds, and starts anew."""
        done = {side: self._seeds_run(cell, side) for side in (self._base, *self._news)}
        side, most = min(done, key=done.__getitem__), self._most_seeds(cell)
        ahead = max(done.values()) if most else 0
        end = ahead if ahead > done[side] else min(most, done[side] + _SEEDS_IN_A_START)
        first = 1 + (self.run.header.seed - 1) % _LAST_FIRST_SEED
        attempts = (Attempt(first + number) for number in range(done[side], end))
        return Batch(self._jobs(cell, side, attempts), stage)

    def _next(self, batches: Iterable[Batch]) -> Batch | None:
        return next((batch for batch in batches if batch.jobs and self.has_time_for(batch)), None)

    def _lag(self, cell: Cell) -> tuple[bool, float]:
        """Give a key that is least for the search whose turn it is: each gets the same time."""
        done = [self._seeds_run(cell, side) for side in (self._base, *self._news)]
        return min(done) == max(done) and min(done) >= FEWEST_SEEDS, self._seconds_of(cell)

    def _next_lead(self, topic: Topic) -> Batch | None:
        due = self._due[topic]
        while due:
            if batch := self._next(self._following_up(due[0], topic)):
                return batch
            del due[0]
        return None

    def _next_seeds(self, searches: Iterable[Cell], stage: Stage) -> Batch | None:
        return self._next(self._new_seeds(cell, stage) for cell in sorted(searches, key=self._lag))

    def _choose(self) -> Batch | None:
        """One provider's hangs must not take the time in which another's crash would show."""
        if batch := self._next(self._of_seeds()) or self._next_lead(Topic.QUICK_FAILURE):
            return batch
        self._short = list(filter(self._lacks_seeds, self._short))
        return (
            self._next_seeds(self._short, Stage.FIRST_PAIR)
            or self._next_lead(Topic.HANG)
            or self._next_lead(Topic.CURE)
            or self._next_seeds(self._searches, Stage.NOT_WORSE)
        )

    def batches(self) -> Iterator[Batch]:
        while batch := self._choose():
            job = batch.jobs[0]
            if job.kind == "timing":
                self._measured.add(job.cell.id)
            for due in self._due.values():
                if job.cell.is_search and job.cell not in due:
                    due.append(job.cell)
            yield batch
