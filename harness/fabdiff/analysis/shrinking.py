"""Shrinking a program that fails, by delta debugging over its parts.

All of it follows from the trials that a cell has, so a resumed run goes on where it was.
"""

import math
from collections.abc import Iterator

from fabdiff.analysis.samples import Samples
from fabdiff.analysis.scenario_result import Program
from fabdiff.analysis.scenarios import way_of
from fabdiff.model.scenario import Attempt, Listing
from fabdiff.model.trial import Trial

# A failure that comes only now and then gets the tries in which it would come this often.
_EXPECTED_FAILURES, _MOST_TRIES = 2.5, 8


class Shrinking:
    def __init__(self, whole: Attempt, failed: Trial, samples: Samples) -> None:
        """`failed` is a trial of the whole program, and `samples` are those of its side."""
        self._attempts, way = samples.attempts, way_of(failed)
        self._best, self.trial = whole, failed  # the smallest program that failed, and its trial
        self._sound: list[set[int]] = []  # the parts of each program that did not fail so
        rate = samples.failed("timing") / len(samples.done["timing"])
        self._tries = 1 if rate == 1 else min(_MOST_TRIES, math.ceil(_EXPECTED_FAILURES / rate))
        for attempt, trials in self._attempts.items():
            alike = [t for t in trials if t.status != "ok" and way_of(t) == way]
            # One pause of the machine can look like a hang, which a second run then disproves.
            if alike and alike[0].listing and (self._tries > 1 or len(alike) == len(trials)):
                if len(alike[0].listing.parts) <= len(self._listing.parts):
                    self._best, self.trial = attempt, alike[0]
            elif len(trials) >= self._tries:
                self._sound.append(attempt.parts)

    @property
    def _listing(self) -> Listing:
        return self.trial.listing or Listing([])

    def _smaller(self) -> Iterator[list[int]]:
        """Leave out ever smaller runs of parts. The last ones go first, as they follow the rest.

        What lies within a sound program is passed over, but for the last round of single parts.
        """
        parts = self._listing.parts
        size = len(parts)
        while size:
            for end in range(len(parts), 0, -size):
                rest = parts[: max(0, end - size)] + parts[end:]
                if size == 1 or not any(sound.issuperset(rest) for sound in self._sound):
                    yield rest
            size = size // 2 if size != 3 else 2

    def next_attempts(self) -> Iterator[Attempt]:
        """Yield what to run, in order, until one of them fails."""
        for attempt in dict.fromkeys(map(self._best.only, self._smaller())):
            yield from [attempt] * (self._tries - len(self._attempts.get(attempt, ())))
        if self._tries == 1 and len(self._attempts.get(self._best, ())) == 1:
            yield self._best

    def program(self, seeds: int) -> Program:
        return Program(
            keep=self._best.keep,
            setup=self._listing.setup,
            calls=self._listing.calls,
            is_smallest=not any(True for _ in self.next_attempts()),
            seeds=seeds,
        )
