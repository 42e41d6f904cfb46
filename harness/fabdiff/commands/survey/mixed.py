"""What a survey's report says of old and new talking to each other."""

from collections.abc import Iterator, Sequence

from fabdiff.analysis.survey_headline import UPGRADE_TOGETHER
from fabdiff.analysis.survey_result import MixedPair, SurveyResult
from fabdiff.report.document import Block, Paragraph

_HARMLESS = "That fails nothing, since all ranks have one version there anyway."


def _place(pair: MixedPair) -> str:
    return f"{pair.provider} ({pair.endpoint})"


def _way(pair: MixedPair) -> str:
    return f"a client on {pair.client} and a server on {pair.server}"


def _trouble(ways: Sequence[MixedPair]) -> str:
    """Word the two directions of a provider and endpoint, of which one at least does not work."""
    failed = [way for way in ways if way.works is False]
    first, *others = failed or [way for way in ways if not way.works]
    reason = (first.reason or "").partition("\n")[0].rstrip(".")
    if not failed:
        where = "either way" if others else f"with {_way(first)}"
        return f"{_place(first)}: not known {where}, since {reason}."
    advice = UPGRADE_TOGETHER if first.required else _HARMLESS
    cannot = f"{first.client} and {first.server} cannot talk{', either way' if others else ''}"
    return f"{_place(first)}: {cannot}. With {_way(first)}, {reason}. {advice}"


def _of_version(base: str, new: str, pairs: Sequence[MixedPair]) -> Iterator[str]:
    by_place: dict[str, list[MixedPair]] = {}
    for pair in pairs:
        by_place.setdefault(_place(pair), []).append(pair)
    sound = [place for place, ways in by_place.items() if all(way.works for way in ways)]
    yield from (_trouble(ways) for place, ways in by_place.items() if place not in sound)
    if sound:
        yield f"{base} and {new} work together, both ways, on {', '.join(sound)}."


def harmless(survey: SurveyResult) -> list[Block]:
    """Tell in brief where old and new cannot talk, and that is no finding."""
    places = [_place(one) for one in survey.mixed if one.works is False and not one.required]
    text = f"Old and new cannot talk on {', '.join(dict.fromkeys(places))}. {_HARMLESS}"
    return [Paragraph(text)] if places else []


def blocks(base: str, survey: SurveyResult) -> list[Block]:
    by_version: dict[str, list[MixedPair]] = {}
    for pair in survey.mixed:
        by_version.setdefault(pair.server if pair.client == base else pair.client, []).append(pair)
    return [
        Paragraph(text) for new, own in by_version.items() for text in _of_version(base, new, own)
    ]
