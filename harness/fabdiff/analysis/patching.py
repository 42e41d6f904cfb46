"""Concluding a patch check: what ran, the findings, and the lines that gained instructions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

import msgspec

from fabdiff.analysis.finding import Aspect, Finding, aspect_of
from fabdiff.analysis.gathering import lead_of, losses
from fabdiff.analysis.mixing import is_mixed
from fabdiff.analysis.patch_result import LineCost, PatchResult, Unchecked
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.samples import RunSamples
from fabdiff.analysis.survey_headline import claim
from fabdiff.base.errors import ExitCode
from fabdiff.base.text import listed
from fabdiff.model.patch import Hunk, PatchMethod, moved_line, source_path
from fabdiff.model.trial import crashed_in
from fabdiff.stats.verdicts import Verdict

_NO_LIBRARY_CODE = "Pass: the patch changes no code of the library."
_MOST_LINES, _LEAST_SHARE_OF_THE_LARGEST = 5, 0.05

_Costs = Mapping[tuple[str, int], float]


def _first_of_hunk(hunks: Sequence[Hunk], line: int) -> int | None:
    return next((one.new_start for one in hunks if one.new_start <= line < one.new_end), None)


def gaining_lines(patch: PatchMethod, metric: str, base: _Costs, new: _Costs) -> list[LineCost]:
    """List the lines that gained most. A hunk counts as one, under its dearest line."""
    names = {source_path(name): name for name in patch.hunks}
    before: dict[tuple[str, int], float] = defaultdict(float)
    for (path, line), cost in base.items():
        hunks = patch.hunks.get(file := names.get(path, path), [])
        is_gone = any(h.base_start <= line < h.base_end and h.new_start == h.new_end for h in hunks)
        before[file, moved_line(hunks, line)] += 0 if is_gone else cost
    rows: dict[tuple[str, int], LineCost] = {}
    for (path, line), cost in sorted(new.items(), key=lambda item: -item[1]):
        first = _first_of_hunk(patch.hunks.get(file := names.get(path, path), []), line)
        if (key := (file, first or line)) not in rows:
            rows[key] = LineCost(
                metric=metric, file=file, line=line, base=before[key], new=0, touched=bool(first)
            )
        rows[key].new += cost
    ranked = sorted(rows.values(), key=lambda row: row.base - row.new)[:_MOST_LINES]
    least = _LEAST_SHARE_OF_THE_LARGEST * max((row.new - row.base for row in ranked), default=0)
    return [row for row in ranked if row.new - row.base > max(least, 0)]


def lines_of(finding: Finding, lead: CellResult) -> list[LineCost]:
    """Pick the lines that gained instructions in the part of a trial that a finding is about."""
    rows = [row for row in lead.lines if aspect_of(row.metric) is finding.aspect]
    own = [row for row in rows if row.metric == finding.metric]
    return own or [row for row in rows if row.metric == rows[0].metric]


def _with_lines(run: RunSamples, patch: PatchMethod, cell: CellResult) -> CellResult:
    """Add the lines of each count that is worse, and drop the metrics that were never due."""
    base, new = (run.of(cell.id, label).lines for label in (cell.base, cell.new))
    worse = (name for name, gate in cell.gates().items() if gate.verdict is Verdict.WORSE)
    lines = [
        line
        for name in worse
        if name in base and name in new
        for line in gaining_lines(patch, name, base[name], new[name])
    ]
    metrics = {name: one for name, one in cell.metrics.items() if one.gate or one.pairs}
    return msgspec.structs.replace(cell, lines=lines, metrics=metrics)


def _unchecked(patch: PatchMethod, elsewhere: Sequence[str]) -> Iterator[Unchecked]:
    def is_listed(file: str) -> bool:
        return any(map(PurePosixPath(file).is_relative_to, elsewhere))

    for one in patch.functions:
        if one.reason:
            place = {"file": one.file, "function": one.name, "reason": one.reason}
            yield Unchecked(**place, line=one.line, elsewhere=is_listed(one.file))
    for file, reason in patch.unchecked_files.items():
        line = next((hunk.new_start for hunk in patch.hunks.get(file, ())), None)
        yield Unchecked(file=file, line=line, reason=reason, elsewhere=is_listed(file))


def _findings(cells: Sequence[CellResult]) -> list[Finding]:
    """Tell each kind of failure once for a provider, and once for all if one function has it."""
    groups: dict[object, list[CellResult]] = defaultdict(list)
    for cell in filter(CellResult.has_failed, cells):
        groups[cell.cell["provider"], is_mixed(cell) or cell.failure].append(cell)
    by_cause: dict[object, list[CellResult]] = defaultdict(list)
    for key, group in groups.items():
        group.sort(key=lambda cell: (not cell.frames, cell.is_scenario, cell.id.count(",")))
        function = not is_mixed(group[0]) and crashed_in(group[0].frames)
        by_cause[(group[0].failure, function) if function else key] += group
    failures = [
        msgspec.structs.replace(finding, proven=[cell.id for cell in group])
        for group in by_cause.values()
        for finding in losses(group[:1])
        if not finding.metric
    ]
    failures.sort(key=lambda one: one.aspect is Aspect.MIXED)
    return [*failures, *(one for one in losses(cells) if one.metric)]


def _without_skipped(run: RunSamples, cells: Sequence[CellResult]) -> Iterator[CellResult]:
    """Once old and new have failed to talk over a provider, its other mixed cells do not run."""
    mute = {cell.cell["provider"] for cell in cells if is_mixed(cell) and cell.has_failed()}
    for cell in cells:
        is_void = is_mixed(cell) and cell.cell["provider"] in mute
        if not is_void or run.of(cell.id, cell.new).done["timing"]:
            yield cell


def _headline(result: Result, patch: PatchResult) -> str:
    if patch.findings:
        claims = dict.fromkeys(claim(one, lead_of(result, one)) for one in patch.findings)
        return f"Fail: {listed(list(claims), 3, '; ')}."
    if not patch.is_complete:
        return "Not known: a part of the patch did not run."
    if not result.cells:
        is_elsewhere = "Pass: all the code that the patch changes is checked elsewhere."
        return is_elsewhere if patch.unchecked else _NO_LIBRARY_CODE
    if (code := result.exit_code()) is not ExitCode.OK:
        is_open = code is ExitCode.INCONCLUSIVE
        return "Not known: some cells are open." if is_open else "Fail: cells could not run."
    first, providers = result.cells[0], dict.fromkeys(str(c.cell["provider"]) for c in result.cells)
    return f"Pass: {first.new} is not worse than {first.base} on {', '.join(providers)}."


def without_a_run(on: str) -> Result:
    """Give the result for a patch that has no file of the library, and so needs no build."""
    return Result(
        headline=_NO_LIBRARY_CODE,
        on=on,
        emulated=False,
        exact=True,
        hosts=[],
        versions={},
        trials=0,
        seconds=0,
        notes=[],
        causes=[],
        advice=[],
        cells=[],
        patch=PatchResult(),
    )


def conclude(run: RunSamples, patch: PatchMethod, result: Result) -> None:
    """Give a judged run its `patch` and its headline."""
    if not result.patch:  # An archive's excerpt has it already, and may lack the trials.
        result.cells = [_with_lines(run, patch, c) for c in _without_skipped(run, result.cells)]
    statements = sum(one.statements for one in patch.functions)
    missed = sum(len(one.lines) for one in patch.functions)
    result.patch = PatchResult(
        functions=patch.functions,
        unchecked=list(_unchecked(patch, run.header.config.checked_elsewhere)),
        share_of_lines=1 - missed / statements if statements else None,
        findings=_findings(result.cells),
        remarks=patch.remarks,
    )
    result.headline = _headline(result, result.patch)
