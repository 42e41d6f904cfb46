"""The table behind `report --format`."""

from collections.abc import Callable

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.report import csv, text


def to_json(document: object) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


FORMATS: dict[str, Callable[[Result], str]] = {
    "text": text.render,
    "json": to_json,
    "csv": csv.render,
}
