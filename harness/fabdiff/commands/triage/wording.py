"""What is said of a triaged finding, in any format."""

import shlex
from collections.abc import Iterator

from fabdiff.analysis.finding import Aspect
from fabdiff.base.text import listed, plural
from fabdiff.commands.triage.result import Remedy, Step, Triaged
from fabdiff.model.metrics import COLLAPSE_RATE
from fabdiff.report.document import Block, Commands, Paragraph

NOTHING_HELPS = "no variable or provider cures it"
SPENT = "the budget ran out"
NO_SOURCES = "that needs --repo and --build"
_MOST_NAMES = 6


def _recovery(one: Triaged, remedy: Remedy) -> str:
    if not one.metric:
        return "The failure is then gone."
    if one.metric == COLLAPSE_RATE:
        return "The collapses are then gone."
    share = remedy.recovers or 0
    return f"That takes back {'all' if share >= 0.995 else f'{share:.0%}'} of the loss."


def _costs(remedy: Remedy) -> Iterator[str]:
    if remedy.costs:
        yield f"Its cost: {listed(remedy.costs, 2, '; ')}."
    elif remedy.costs is not None:
        yield "A short survey found no cost."
    yield from (f"{caveat}." for caveat in remedy.caveats)


def _what_was_tried(one: Triaged, *, is_brief: bool) -> str:
    names = list(dict.fromkeys(text.partition("=")[0] for text in one.tried))
    tried = f"{plural(len(one.tried), 'setting')} of {plural(len(names), 'variable')}"
    return f" It tried {tried}{'' if is_brief else f': {listed(names, _MOST_NAMES)}'}."


def cure(one: Triaged, *, is_brief: bool = False) -> Iterator[Paragraph]:
    remedy = one.remedy
    if remedy and remedy.env:
        words = " ".join(f"{name}={shlex.quote(value)}" for name, value in remedy.env.items())
        yield Paragraph(f"export {words}", f"cure, on {' and '.join(remedy.on)}")
        yield Paragraph(" ".join([_recovery(one, remedy), *_costs(remedy)]))
        return
    tried = _what_was_tried(one, is_brief=is_brief) if one.tried else ""
    if remedy:
        use = f"Use {remedy.version}." if one.mended_in else f"Go no further than {remedy.version}."
        if one.aspect is Aspect.MIXED and not one.mended_in:
            use = f"Upgrade all nodes together, or go no further than {remedy.version}."
        yield Paragraph(
            f"{use} No variable or provider cures it.{tried}" if one.tried_all else use, "cure"
        )
    elif one.tried_all or not is_brief:
        none = "none" if one.tried_all else "none found"
        yield Paragraph(f"{none}, since {one.reasons.get('remedy')}.{tried}", "cure")


def releases(one: Triaged) -> Iterator[Paragraph]:
    if one.first_bad and one.mended_in == one.last_good:  # The bad version is the older one.
        yield Paragraph(f"{one.first_bad} still has it, and {one.mended_in} mends it.", "releases")
    elif one.first_bad:
        later = f"{one.mended_in} mends it" if one.mended_in else one.reasons.get("mended_in")
        step = f"{one.last_good} is the last good one and {one.first_bad} the first bad"
        yield Paragraph(f"of those that could be tried, {step}; {later}.", "releases")


def _of_main(one: Triaged) -> str:
    if one.main_has_it is None:
        return f"whether main has it is not known: {one.reasons.get('main_has_it')}"
    return "main still has it" if one.main_has_it else "main is rid of it"


def commit(one: Triaged) -> Iterator[Paragraph]:
    if one.culprit:
        yield Paragraph(f'{one.culprit[:12]} ("{one.culprit_title}"); {_of_main(one)}.', "commit")


def reproducer(one: Triaged, name: str | None = None) -> Iterator[Block]:
    if one.reproducer:
        yield Paragraph(f"{name or one.reproducer}. {one.reproducer_shows}", "reproducer")
    elif one.nearest:
        why, last = one.reasons.get("reproducer"), len(one.nearest) - 1
        more = f", and more clients up to --rank={last}" if last > 1 else ""
        yield Paragraph(f"none, since {why}. The nearest is this pair{more}:", "reproducer")
        yield Commands(one.nearest[:2])


def gaps(one: Triaged) -> Iterator[Paragraph]:
    """Say why a step has nothing to tell."""
    lacking = {"releases": "first_bad", "commit": "culprit", "reproducer": "reproducer"}
    for lead, name in lacking.items():
        why = one.reasons.get(name)
        if why not in (None, NO_SOURCES, SPENT) and not (name == "reproducer" and one.nearest):
            answer = "none" if name == "reproducer" else "not known"
            yield Paragraph(f"{answer}, since {why}.", lead)


def news(one: Triaged, step: Step) -> Iterator[str]:
    """Word what a step has just found."""
    found = {
        "remedy": cure(one, is_brief=True),
        "reproducer": reproducer(one) if one.reproducer else (),
        "releases": releases(one),
        "culprit": [Paragraph(f"{_of_main(one)}.")] if one.culprit else (),
    }[step]
    for block in found:
        if isinstance(block, Paragraph):
            yield f"{block.lead}: {block.text}" if block.lead else block.text
