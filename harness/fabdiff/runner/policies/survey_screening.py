"""Which of a survey's open cells a yes needs."""

import math
import statistics
from dataclasses import dataclass

from fabdiff.analysis.result import LEAST_SHARE_FOR_A_YES
from fabdiff.model.cells import Cell
from fabdiff.runner.policies.survey_outlook import Outlook
from fabdiff.stats.verdicts import FEWEST_PAIRS_TO_PASS

# A cell that would need more rounds than this in all is too noisy, unless time is left over.
MOST_ROUNDS = 64
# A cell is slow if a pair takes this many times as long as the median cell's.
_SLOW_IN_MEDIANS = 25


@dataclass
class CellState:
    """What is known of a cell after its last batch."""

    cell: Cell
    outlook: Outlook
    rounds: int
    round_seconds: float

    @property
    def can_be_ruled_out(self) -> bool:
        return 0 < self.outlook.to_rule_out <= MOST_ROUNDS - self.rounds


def cells_to_spare(planned: list[CellState]) -> int:
    return math.floor((1 - LEAST_SHARE_FOR_A_YES) * len(planned))


def needed_for_a_yes(planned: list[CellState]) -> list[CellState]:
    """List the open cells that are cheapest to close, but for as many as a yes can spare.

    The slow ones wait until the others show how many of them are needed.
    """
    waiting = sorted(
        (s for s in planned if s.rounds and s.outlook.to_rule_out),
        key=lambda s: (not s.can_be_ruled_out, s.outlook.to_rule_out * s.round_seconds),
    )
    cheapest = waiting[: max(0, len(waiting) - cells_to_spare(planned))]
    needed = [state for state in cheapest if state.can_be_ruled_out]
    slow = _SLOW_IN_MEDIANS * statistics.median([s.round_seconds for s in planned] or [0])
    quick = [state for state in needed if state.round_seconds <= slow]
    return quick if any(state.rounds < FEWEST_PAIRS_TO_PASS for state in quick) else needed
