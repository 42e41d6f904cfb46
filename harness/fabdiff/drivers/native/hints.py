"""An application's own hints, as the benchmark's options."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.drivers.native.messages import GetinfoAnswer
from fabdiff.model import hint_names
from fabdiff.model.catalogue import CATALOGUE
from fabdiff.model.survey import FirstAnswer
from fabdiff.model.trial import RankRecord


class _AnswerLine(msgspec.Struct):
    answer: FirstAnswer


def options(fields: Mapping[str, str]) -> list[str]:
    return [
        f"--{'api' if name == 'api' else f'hint={name}'}={value}" for name, value in fields.items()
    ]


def advice_on(error: RankRecord) -> str | None:
    """Tell a name that this release lacks from a typo."""
    name = re.search(r'no value "(.*)"', error.reason or "")
    return hint_names.advice_on(name[1]) if name and error.failure == "unknown_name" else None


def check(deployment: Deployment, fields: Mapping[str, str]) -> None:
    """Refuse hints that this version cannot read, before they fail every trial."""
    messages = deployment.ask("--getinfo", *options(fields))
    if not messages.latest(GetinfoAnswer) and (error := messages.latest(RankRecord)):
        release = deployment.description.library.release
        fix = advice_on(error) or "mend or remove it"
        raise UsageError(f"--hints, on libfabric {release}: {error.reason}: {fix}")


def _answers_in(lines: Iterable[str]) -> Iterator[FirstAnswer]:
    for line in lines:
        with suppress(ValueError):  # A library may print lines too.
            yield msgspec.json.decode(line, type=_AnswerLine).answer


def first_answers(
    deployment: Deployment, questions: Sequence[Mapping[str, str]]
) -> list[FirstAnswer]:
    """Ask all in one start. A question that ends the process costs only itself, and a new start."""
    answers: list[FirstAnswer] = []
    while left := questions[len(answers) :][: CATALOGUE.longest_list]:
        texts = ("\t".join(map("=".join, fields.items())) for fields in left)
        messages = deployment.ask("--getinfo", *(f"--question={text}" for text in texts))
        own = list(_answers_in(messages.process.new_lines()))
        answers += own
        if len(own) < len(left):
            answers.append(FirstAnswer(error="the process ended with no answer"))
    return answers
