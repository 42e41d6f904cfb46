"""The table behind `report --format`."""

from collections.abc import Callable
from typing import Any

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.bisect.result import BisectResult
from fabdiff.hunt.result import HuntResult
from fabdiff.nightly.result import NightResult
from fabdiff.report import bisect, csv, hunt, nightly, text


def to_json(document: object) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


# For each format, how it shows each kind of result.
FORMATS: dict[str, dict[type, Callable[[Any], str]]] = {
    "text": {
        Result: text.render,
        HuntResult: hunt.render,
        BisectResult: bisect.render,
        NightResult: nightly.render,
    },
    "json": {Result: to_json, HuntResult: to_json, BisectResult: to_json, NightResult: to_json},
    "csv": {Result: csv.render, HuntResult: hunt.render_csv, BisectResult: bisect.render_csv},
}


def render(result: object, format_name: str) -> str:
    return FORMATS[format_name][type(result)](result)
