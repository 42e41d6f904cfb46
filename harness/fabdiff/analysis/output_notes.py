"""What a reader should know of how a program's output was read."""

from collections.abc import Iterator

from fabdiff.analysis.gates import gate_alpha
from fabdiff.analysis.samples import RunSamples
from fabdiff.base.text import listed, plural
from fabdiff.model.catalogue import Workload
from fabdiff.model.metrics import AS_PRINTED, METRICS, Metric
from fabdiff.model.outputs.meaning import unit_in
from fabdiff.model.program_matrix import not_judged
from fabdiff.stats.betting import fewest_pairs


def _programs(run: RunSamples) -> list[Workload]:
    return [workload for workload in run.header.catalogue.workloads if workload.is_program]


def _with_unit(metric: Metric) -> str:
    """Show a unit that the name does not, since the figure may have been converted to it."""
    is_told = metric.name in METRICS or metric.unit == AS_PRINTED or unit_in(metric.name)[1]
    return metric.name if is_told else f"{metric.name} ({metric.unit})"


def _directions(run: RunSamples) -> Iterator[str]:
    cells = (cell for cell in run.cells.values() if cell.workload.is_program)
    gates = dict.fromkeys(name for cell in cells for name in run.header.gates_of(cell))
    metrics = [run.metrics[name] for name in gates]
    ways = (
        f"{word} is better in {', '.join(names)}"
        for word in ("more", "less")
        if (names := [_with_unit(metric) for metric in metrics if metric.direction == word])
    )
    if text := "; ".join(ways):
        yield f"{text[0].upper()}{text[1:]}."


def _left_out(run: RunSamples) -> Iterator[str]:
    programs = _programs(run)
    for workload in programs:
        lead = f"{workload.name}: " if programs[1:] else ""
        yield from (lead + text for text in not_judged(workload.layout))
    whose = "the base's files" if run.header.is_imported else "the first starts"
    for side, rows in run.stray_rows.items():
        if rows:
            names = listed(list(rows), separator="; ")
            yield f"Not judged, since {side} printed them and {whose} did not: {names}."


def of_saved_output(run: RunSamples) -> Iterator[str]:
    first = next(iter(run.cells.values()))
    counts = {side.label: run.of(first.id, side.label).trials for side in run.header.sides}
    pairs, most = min(counts.values()), max(counts, key=counts.__getitem__)
    if pairs < (needed := fewest_pairs(gate_alpha(run.header))):
        samples = "one sample" if pairs == 1 else f"{pairs} samples"
        yield f"With {samples} a side, no change can be told from noise. That takes {needed}."
    if unused := counts[most] - pairs:
        yield (
            f"Not used: the last {unused} of {most}'s {plural(counts[most], 'sample')}, since the "
            f"other version has only {pairs} to pair them with."
        )
    if differing := first.workload.layout.differing:
        yield f"The two versions' files differ in {listed(differing)}, which may cause a change."
    yield from _directions(run)
    yield from _left_out(run)
    yield (
        "The samples are paired in the order of their files. Nothing shows which libfabric each "
        "used, and unless they were taken by turns, a change may be the machine's. "
        "`fabdiff compare --run CMD` rules out both."
    )


def of_programs(run: RunSamples) -> Iterator[str]:
    base = run.header.sides[0].label
    working = {cell.workload.name for key, cell in run.cells.items() if run.of(key, base).series}
    for workload in _programs(run):
        if not workload.printed and workload.name in working:
            yield f"No figure was read from the output of {workload.name}. --metric can name one."
    yield from _directions(run)
    yield from _left_out(run)
    if any(run.sharing_trials_with(cell)[1:] for cell in run.cells.values()):
        yield "A program's counts, profiles and reasons are of its whole start, and not of one row."
