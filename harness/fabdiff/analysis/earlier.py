"""Carrying pairs from night to night, while the two libraries and the way of measuring stay.

A gate's pairs form one betting test however many nights it spans, and a night starts at most one
new test for each gate. So a false alarm is no likelier than if each night stood alone.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from fabdiff.analysis.gates import Judge
from fabdiff.analysis.result import Result
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.analysis.summary import digest_of_workload, machine_facts, method_facts
from fabdiff.base.errors import UsageError
from fabdiff.base.text import plural
from fabdiff.model.cells import Cell
from fabdiff.model.run import Benchmark, EarlierPairs, Header
from fabdiff.store.directory import read_header

# After this many nights, the tests start afresh, so that run.json stays small.
_MOST_NIGHTS = 14


def _nights_in(header: Header) -> int:
    return 1 + (header.earlier.nights if header.earlier else 0)


def _conditions(header: Header) -> object:
    """Gather what could move a ratio. Slurm may give other nodes of the same kind."""
    setups = [setup for side in header.sides[:2] for setup in header.setups_of(side)]
    config = header.config
    return (
        [(setup.version.identity, setup.inherited) for setup in setups],
        machine_facts(header) | {"nodes": ""},
        method_facts(header),
        (config.hint_fields, config.device, config.port, config.address, config.cpus),
        config.alongside,
    )


def _window(header: Header, cell: Cell) -> object:
    return header.method.windows.get(cell.id), header.method.turns.get(cell.id)


def _is_measured_alike(cell: Cell, last: Header, tonight: Header) -> bool:
    """A survey may add the cell later, so tonight need have no window for it yet."""
    before, now = (digest_of_workload(header, cell.workload.name) for header in (last, tonight))
    return before == now and _window(tonight, cell) in (_window(last, cell), (None, None))


def _values(run: RunSamples, cell: Cell) -> Iterator[tuple[str, tuple[list[float], list[float]]]]:
    base, new = (run.of(cell.id, side.label) for side in run.header.sides[:2])
    judge = Judge(run)
    for name in run.header.gates_of(cell):
        values = judge.values(run.metrics[name], base, new)
        before, after = ([max(0, float(f"{v:.6g}")) for v in side] for side in values)
        if before:
            yield name, (before, after)
        elif name in base.earlier and name in new.earlier:
            yield name, (base.earlier[name], new.earlier[name])


def pairs_from(last_run: Path, header: Header, benchmark: Benchmark) -> EarlierPairs | None:
    """Return the pairs that count for a new run."""
    with suppress(UsageError):
        last, tonight = (
            read_header(last_run),
            msgspec.structs.replace(header, benchmarks=[benchmark]),
        )
        is_lent = last.method.rules.lends_pairs and _nights_in(last) < _MOST_NIGHTS
        if is_lent and _conditions(last) == _conditions(tonight):
            run = read_run(last_run, last)
            values = {
                cell.id: gates
                for cell in last.matrix()
                if _is_measured_alike(cell, last, tonight) and (gates := dict(_values(run, cell)))
            }
            return EarlierPairs(_nights_in(last), values) if values else None
    return None


def notes(header: Header, result: Result) -> list[str]:
    cells = [cell for cell in result.cells if any(g.earlier_pairs for g in cell.gates().values())]
    if not (cells and header.earlier):
        return []
    return [
        f"In {plural(len(cells), 'cell')}, the changes and verdicts also rest on the pairs of the "
        f"{plural(header.earlier.nights, 'night')} before, which compared the same libraries."
    ]
