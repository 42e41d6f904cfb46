"""The words that a user's program brings into cells: its parameters' values, and its tests."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from fabdiff.commands.report.stand_ins import Numbers, any_of
from fabdiff.commands.report.variables import is_plain
from fabdiff.model.catalogue import AXES, WAITS, WORKLOADS, Value
from fabdiff.model.metrics import AS_PRINTED, EXACT_METRICS, METRICS, PARSED_METRICS
from fabdiff.model.program_cells import UNNAMED

_MOST_LISTED = 30
_METRICS = [*(METRICS | PARSED_METRICS | EXACT_METRICS).values()]
_CHOICES = {*WORKLOADS, *WAITS, *(choice for axis in AXES.values() for choice in axis.choices)}
_FABDIFFS = {
    *(UNNAMED, *_CHOICES, *AXES, AS_PRINTED),
    *(word for metric in _METRICS for word in (metric.name, metric.unit)),
}
_CELL_ID = re.compile(r"(?:^|,)workload=")


def cells_in(texts: Iterable[str]) -> Iterator[dict[str, Value]]:
    """Give the values of each text that is a cell's id, which is all that a history keeps."""
    for cell_id in filter(_CELL_ID.search, texts):
        parts = (part.partition("=") for part in cell_id.split(","))
        yield {name: value for name, _, value in parts if value}


def parameters_of(
    cells: Iterable[Mapping[str, Value]], built_in: Container[Value]
) -> Iterator[tuple[str, str]]:
    for cell in cells:
        if "workload" in cell and cell["workload"] not in built_in:
            own = {name: value for name, value in cell.items() if name != "workload"}
            yield from ((name, value) for name, value in own.items() if isinstance(value, str))


class OwnWords:
    """A parameter's value may be a secret, so it stays only if it is plain.

    Cells' ids and labels hold these words too, and must change alike.
    """

    def __init__(self, numbers: Numbers, parameters: Iterable[tuple[str, str]]) -> None:
        pairs = dict.fromkeys(parameters)
        self._tests = [value for name, value in pairs if name == "test"]
        self.values = {
            (name, value): numbers.of("value", value)
            for name, value in pairs
            if name != "test" and value not in _CHOICES and not is_plain(name, value)
        }
        self._hidden = {f"{n}={value}": f"{n}={safe}" for (n, value), safe in self.values.items()}
        self._compile()

    def _compile(self) -> None:
        self._pattern = re.compile(rf"(?<!\w)(?:{any_of(self._hidden)})(?!\w)")

    def hide_tests(self, hide: Callable[[str], str]) -> None:
        """Pass the tests' names through `hide`, which needs to know the parameters first."""
        changed = {test: safe for test in self._tests if (safe := hide(test)) != test}
        self.values |= {("test", test): safe for test, safe in changed.items()}
        self._hidden |= changed
        self._compile()

    def in_text(self, text: str) -> str:
        if not self._hidden:
            return text
        return self._pattern.sub(lambda found: self._hidden[found[0]], text)

    def in_cell(self, cell: Mapping[str, Value]) -> dict[str, Value]:
        return {name: self.values.get((name, str(value)), value) for name, value in cell.items()}

    def in_parameters(self, parameters: Mapping[str, list[str]]) -> dict[str, list[str]]:
        return {
            name: [self.values.get((name, value), value) for value in values]
            for name, values in parameters.items()
        }

    def remarks(self, names: Iterable[str]) -> Iterator[str]:
        """List the user's names that stay, since some of them show only in an archive."""
        words = dict.fromkeys([*names, *map(self.in_text, self._tests)])
        kept = [word for word in words if word not in _FABDIFFS and any(map(str.isalpha, word))]
        if len(kept) > _MOST_LISTED:
            kept[_MOST_LISTED:] = [f"and {len(kept) - _MOST_LISTED:,} more"]
        if kept:
            yield f"These words of your own stay: {'; '.join(kept)}."
