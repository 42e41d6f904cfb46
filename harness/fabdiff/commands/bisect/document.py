"""A bisect as a document, and as CSV."""

import re
import shlex

from fabdiff.analysis.explain import cause_in
from fabdiff.base.text import plural, printable, qualified
from fabdiff.base.units import (
    format_change,
    format_count,
    format_number,
    format_rough_time,
    format_span,
)
from fabdiff.commands.bisect.result import BisectResult, Revision, Size, StepResult
from fabdiff.commands.compare import functions, reasons
from fabdiff.model.metrics import COLLAPSE_RATE, FAILURE_RATE
from fabdiff.model.run import Header
from fabdiff.report import reproduction, traffic
from fabdiff.report.csv import write_rows
from fabdiff.report.document import Block, Document, Entry, Output, Paragraph, Section, and_more
from fabdiff.report.sections import emulation, untitled, what_ran
from fabdiff.stats.verdicts import Verdict

_MOST_LISTED = 8


def short(revision: str) -> str:
    return revision[:12] if re.fullmatch(r"[0-9a-f]{40,}", revision) else revision


def _named(revision: Revision) -> str:
    return f'{short(revision.id)} ("{printable(revision.title)}")'


def metric_name(result: BisectResult) -> str:
    return qualified(result.metric, modelled=result.modelled, emulated=result.emulated)


def is_a_rate(result: BisectResult) -> bool:
    return result.metric in (COLLAPSE_RATE, FAILURE_RATE)


def _from_to(result: BisectResult, size: Size) -> str:
    if is_a_rate(result) and size.base is not None and size.new is not None:
        return f"from {100 * size.base:.3g}% to {100 * size.new:.3g}%"
    base, new = map(format_count if result.exact else format_number, (size.base, size.new))
    return f"from {base} to {new}"


def _size(result: BisectResult, size: Size, standing: str = "") -> str:
    standing = standing or size.verdict
    text = f"{metric_name(result)} went {_from_to(result, size)}"
    if result.exact:
        change = f", {format_change(size.ratio)}" if size.ratio else ""
        return f"{text}{change}: {standing}"
    if size.ratio and size.low:
        text += f", {format_change(size.ratio)} (95% interval {format_span(size.low, size.high)})"
    return f"{text} in {plural(size.pairs, 'pair')}: {standing}"


def _step_title(step: StepResult) -> str:
    if step.culprit:
        return f"Culprit: {step.culprit.id}"
    return f"Range: among {step.suspect_count} from {' to '.join(map(short, step.range))}"


def _touched(step: StepResult) -> list[Paragraph]:
    who = "The culprit" if step.culprit else "The range"
    if step.touched:
        return [Paragraph(f"{who} touched {', '.join(step.touched[:_MOST_LISTED])}.")]
    otherwise = "none of these. It may have changed what they inline, or how often they run"
    return [] if step.touched is None else [Paragraph(f"{who} touched {otherwise}.")]


def _step_blocks(result: BisectResult, step: StepResult, version: str = "") -> list[Block]:
    """Describe a step. A reason that a report has given for `version` is not given again."""
    texts = (
        [step.culprit.title] if step.culprit else list(map(_named, step.suspects[:_MOST_LISTED]))
    )
    if step.culprit and step.undone:
        texts.append("It is on good's own branch. What changed the metric is that bad lacks it.")
    how = f"Found with probability {min(step.confidence, 0.999):.1%}, and confirmed"
    return [
        *map(Paragraph, [*texts, _size(result, step.change)]),
        *(reasons.paragraph(why, version or step.run) for why in step.why),
        *functions.in_brief(step.functions, ("before", "after")),
        *_touched(step),
        Paragraph(f"{'Counted' if result.exact else how} in {step.run}."),
    ]


def _smaller_step(result: BisectResult, step: StepResult) -> Paragraph:
    where = _named(step.culprit) if step.culprit else " to ".join(map(short, step.range))
    is_within = step.change.verdict is Verdict.SAME
    standing = "within the margin" if is_within else "not shown to be past the margin"
    return Paragraph(f"{where}: {_size(result, step.change, standing)}.", "Smaller step")


def _failure(result: BisectResult) -> list[Block]:
    if not (failure := result.failure):
        return []
    told = Paragraph(f"on {failure.version}, {printable(failure.reason)}", failure.kind)
    return [told, Output(failure.output)] if failure.output else [told]


def _ends(result: BisectResult) -> list[Block]:
    texts = [f"Between good and bad, {_size(result, result.ends)}"] if result.ends else []
    if result.quietest_metric:
        texts.append(f"{result.quietest_metric} shows a change with less noise: try it as --gate.")
    return [*map(Paragraph, texts), *_failure(result)]


def _reason(result: BisectResult) -> list[Paragraph]:
    """Say what the steps past the margin leave unexplained."""
    lead = "There may be more" if result.steps else "No culprit"
    reason = [Paragraph(f"{result.reason}.", lead)] if result.reason else []
    return [*reason, *(_smaller_step(result, step) for step in result.smaller_steps)]


def _skipped(result: BisectResult) -> list[Paragraph]:
    listed = [
        Paragraph(reason.partition("\n")[0], f"skipped {short(revision)}")
        for revision, reason in list(result.skipped.items())[:_MOST_LISTED]
    ]
    return listed + and_more(result.skipped, _MOST_LISTED, ", which bisect.json lists")


def _argv(result: BisectResult) -> list[str]:
    try:
        return shlex.split(result.command)
    except ValueError:  # An edited file may leave a quote open.
        return result.command.split()


def render_csv(result: BisectResult) -> str:
    after = {step.range[1] for step in result.steps}
    rows = ([p.id, result.metric, p.value, p.low, p.high, p.id in after] for p in result.points)
    return write_rows([["revision", "metric", "value", "low", "high", "step"], *rows])


def attribution(result: BisectResult) -> str | None:
    """Name the main step in a few words, for the end of a finding."""
    step = next((step for step in result.steps if step.range == result.range), None)
    if not step:
        return None
    if step.culprit:
        return f"{'without' if step.undone else 'since'} {_named(step.culprit)}"
    return f"since a change between {short(step.range[0])} and {short(step.range[1])}"


def _change(result: BisectResult, size: Size) -> str:
    went = format_change(size.ratio) if size.ratio else _from_to(result, size)
    kind = f" ({result.failure.kind})" if result.failure else ""
    return f"{metric_name(result)} {went}{kind}"


def _entry(result: BisectResult, step: StepResult) -> Entry:
    return Entry(
        label=_step_title(step),
        group=f"{short(result.good.id)} to {short(result.bad.id)}",
        verdict=step.change.verdict,
        headline=_change(result, step.change),
        blocks=_step_blocks(result, step),
    )


def section(result: BisectResult, version: str = "") -> Section:
    """Describe a bisect for the report of the comparison that led to it."""
    blocks: list[Block] = [Paragraph(f"In {result.label}:"), *_reason(result)]
    for step in result.steps:
        blocks += [Paragraph(_step_title(step)), *_step_blocks(result, step, version)]
    return Section("Bisected", [*blocks, *reproduction.for_anyone([_argv(result)])])


def _main_first(result: BisectResult) -> list[StepResult]:
    return sorted(result.steps, key=lambda step: step.range != result.range)


def _finding(result: BisectResult) -> str:
    if not (since := attribution(result)):
        return f"libfabric: no culprit for {metric_name(result)} in {result.label}"
    change = _main_first(result)[0].change
    return f"libfabric is {change.verdict} {since}: {_change(result, change)} in {result.label}"


def headline(result: BisectResult) -> str:
    others = [f"{plural(len(result.steps) - 1, 'other step')} found"] if result.steps[1:] else []
    return "; ".join(filter(None, [_finding(result), *others, result.reason])) + "."


def _to_reproduce(result: BisectResult, confirming: Header | None) -> Section:
    commands = [_argv(result)]
    opening = (
        f"The search took {plural(result.builds, 'build')} and {format_rough_time(result.seconds)}."
    )
    gate = None if result.failure else result.metric
    if confirming and gate in (None, *confirming.gates_of(cell := confirming.matrix()[0])):
        labels = [side.label for side in confirming.sides]
        step = reproduction.measurement(confirming, labels, cell, gate)
        # A search of installed versions means nothing without the user's own.
        search = [argv for argv in commands if any(word.startswith("--repo=") for word in argv)]
        commands = [*reproduction.additions(confirming, labels), step, *search]
        opening += " `fabdiff compare` below measures only the two sides of the step."
    return Section("To reproduce", [Paragraph(opening), *reproduction.for_anyone(commands)])


def document(result: BisectResult, confirming: Header | None = None) -> Document:
    """Build the document. `confirming` is the run that confirmed the main step, if any is left."""
    ends = {"good": _named(result.good), "bad": _named(result.bad)}
    ran = what_ran(ends, result.hosts, emulated=result.emulated)
    steps, skipped = _main_first(result), _skipped(result)
    cause = cause_in(steps[0].why) if attribution(result) else None
    took = f"{plural(result.builds, 'build')}, {format_rough_time(result.seconds)}. To repeat it:"
    return Document(
        finding=f"{_finding(result)}; likely cause: {cause}" if cause else _finding(result),
        summary=[
            *_ends(result),
            *_reason(result),
            traffic.paragraph(result.cell),
            *emulation(emulated=result.emulated),
        ],
        sections=[
            _to_reproduce(result, confirming),
            Section("Skipped", skipped),
            Section("Set-up", ran),
        ],
        list_entries=lambda: (_entry(result, step) for step in steps),
        opening=[*untitled(result.headline, ran), Section(result.label, _ends(result))],
        closing=[Section("", [*_reason(result), *skipped, Paragraph(took)], _argv(result))],
    )
