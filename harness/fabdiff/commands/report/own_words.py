"""The words that a user's program brings into a run: its names, units and parameters' values."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from fabdiff.analysis.result import Result
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.report.stand_ins import any_of
from fabdiff.model.catalogue import AXES, WORKLOADS
from fabdiff.model.metrics import EXACT_METRICS, METRICS, PARSED_METRICS, printed_metric
from fabdiff.model.program_cells import UNNAMED
from fabdiff.model.run import Header
from fabdiff.model.summary import Summary

_MOST_LISTED = 30
_METRICS = [*(METRICS | PARSED_METRICS | EXACT_METRICS).values()]
_FABDIFFS = {
    *(UNNAMED, *WORKLOADS, printed_metric("", more_is_better=False).unit),
    *(word for metric in _METRICS for word in (metric.name, metric.unit)),
}


def _cell_ids(document: object) -> list[str]:
    match document:
        case Header():
            return list(document.method.gates)
        case Summary():
            return list(document.cells)
        case Result():
            return [cell.id for cell in document.cells]
        case HistoryResult():
            effects = (effect for event in document.events for effect in event.effects)
            return [*(loss.id for loss in document.worse), *(effect.id for effect in effects)]
    return []


def _parameter_values(documents: Sequence[object]) -> Iterator[str]:
    """A cell's id has each as NAME=VALUE, and a value has no comma."""
    for cell_id in (key for document in documents for key in _cell_ids(document)):
        for name, _, value in (part.partition("=") for part in cell_id.split(",")):
            if name not in AXES and value:
                yield value
    for header in (one for one in documents if isinstance(one, Header)):
        programs = header.config.programs.values()
        for parameters in (header.config.parameters, *(one.parameters for one in programs)):
            yield from itertools.chain(*parameters.values())


class OwnWords:
    """Cells need these words, so they stay, except for any path, host or address in a value."""

    def __init__(self, documents: Sequence[object], without_names: Callable[[str], str]) -> None:
        values = {value: without_names(value) for value in _parameter_values(documents)}
        self._hidden = {value: safe for value, safe in values.items() if safe != value}
        self._pattern = re.compile(rf"(?<!\w)(?:{any_of(self._hidden)})(?!\w)")
        self._kept = dict.fromkeys(values.values())

    def keep(self, text: str) -> str:
        self._kept[self.hide(text)] = None
        return text

    def hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._hidden[found[0]], text)

    def remarks(self) -> Iterator[str]:
        """List what was kept, since some of it shows only in an archive."""
        kept = [w for w in self._kept if w not in _FABDIFFS and any(map(str.isalpha, w))]
        if kept:
            more = f"; and {len(kept) - _MOST_LISTED:,} more" * bool(kept[_MOST_LISTED:])
            yield f"These words of your own stay: {'; '.join(kept[:_MOST_LISTED])}{more}."
