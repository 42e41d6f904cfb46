"""What an application loses in the first answer of fi_getinfo, from the base to a new version."""

from collections.abc import Iterable, Iterator

from fabdiff.analysis.survey_result import FieldChange, Given
from fabdiff.model.survey import FirstAnswer, Question


def _changes(base: FirstAnswer, new: FirstAnswer) -> Iterator[FieldChange]:
    for field, name in base.names.items():
        if new.names.get(field) != name:
            yield FieldChange(field, name, new.names.get(field))
    for field, flags in base.flags.items():
        if lost := [flag for flag in flags if flag not in new.flags.get(field, ())]:
            yield FieldChange(field, ", ".join(lost), None)
    for field, limit in base.limits.items():
        if new.limits.get(field, limit) < limit:
            yield FieldChange(field, limit, new.limits[field])


def compared(questions: Iterable[Question], base: str) -> list[Given]:
    return [
        Given(
            new=label,
            hints=question.hints,
            provider=question.provider,
            endpoint=question.endpoint,
            refused=answer.error,
            changes=[] if answer.error else list(_changes(of_base, answer)),
        )
        for question in questions
        if (of_base := question.answers.get(base)) and not of_base.error
        for label, answer in question.answers.items()
        if label != base
    ]
