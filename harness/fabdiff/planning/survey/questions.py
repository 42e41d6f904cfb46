"""The hints for which a survey compares the versions' first answers from fi_getinfo."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from fabdiff.drivers.driver import DrivenTestbed
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.settings import Settings
from fabdiff.model.survey import NO_HINTS, OWN_HINTS, Question
from fabdiff.planning.survey.uses import USE_BY_NAME


def _named(axis: str, settings: Settings) -> Sequence[str | None]:
    return [*map(str, settings.axes[axis])] if axis in settings.axes else [None]


def _questions(cells: Sequence[Cell], settings: Settings) -> Iterator[Question]:
    if settings.hints:
        # The provider and the endpoint in the user's file have become axes.
        named = _named("provider", settings), _named("endpoint", settings)
        for provider, endpoint in itertools.product(*named):
            yield Question(hints=OWN_HINTS, provider=provider, endpoint=endpoint)
    endpoints = {
        name: use.endpoints[0]
        for name, use in USE_BY_NAME.items()
        if use.hints and settings.survey in (name, "all")
    }
    yield Question(hints=NO_HINTS)
    yield from (Question(hints=name, endpoint=endpoint) for name, endpoint in endpoints.items())
    kinds = ((cell.provider.name, str(cell.values["endpoint"])) for cell in cells)
    for provider, endpoint in dict.fromkeys(kinds):
        for name in (NO_HINTS, *(name for name in endpoints if endpoints[name] == endpoint)):
            yield Question(hints=name, provider=provider, endpoint=endpoint)


def _fields(question: Question, settings: Settings) -> Mapping[str, str]:
    named = {"fabric_attr.prov_name": question.provider} if question.provider else {}
    named |= {"ep_attr.type": f"FI_EP_{question.endpoint.upper()}"} if question.endpoint else {}
    if question.hints == OWN_HINTS:
        return settings.hint_fields | named
    typical = USE_BY_NAME[question.hints].hints if question.hints in USE_BY_NAME else {}
    return {"modes": "usual", **typical, **named} if named else {}


def asked_of(
    testbed: DrivenTestbed, sides: Sequence[Side], cells: Sequence[Cell], settings: Settings
) -> list[Question]:
    """Give the questions that go with these cells, each with every side's answer."""
    questions = list(_questions(cells, settings))
    fields = [_fields(question, settings) for question in questions]
    versions = dict.fromkeys(side.client for side in sides)
    answers = {name: testbed.first_answers(name, fields) for name in versions}
    return [
        msgspec.structs.replace(question, answers={s.label: answers[s.client][n] for s in sides})
        for n, question in enumerate(questions)
    ]
