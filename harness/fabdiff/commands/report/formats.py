"""The table behind `report --format`."""

from collections.abc import Callable
from typing import Any

import msgspec

from fabdiff.analysis.result import Result
from fabdiff.base.errors import UsageError, printable
from fabdiff.commands.bisect import document as bisect
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.compare import text
from fabdiff.commands.history import document as history
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.hunt import document as hunt
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.commands.nightly import document as nightly
from fabdiff.commands.nightly.result import NightResult
from fabdiff.commands.report.stored import Stored
from fabdiff.report import csv, html, junit, mail, markdown
from fabdiff.report.request import Request
from fabdiff.store import archive

_TEXT: dict[type, Callable[[Any], str]] = {
    Result: text.render,
    HuntResult: hunt.render,
    BisectResult: bisect.render,
    HistoryResult: history.render,
    NightResult: nightly.render,
}
_CSV: dict[type, Callable[[Any], str]] = {
    Result: csv.render,
    HuntResult: hunt.render_csv,
    BisectResult: bisect.render_csv,
    HistoryResult: history.render_csv,
}


def to_json(result: object) -> str:
    return msgspec.json.format(msgspec.json.encode(result)).decode() + "\n"


def render(result: object, *, as_json: bool = False) -> str:
    """What a command prints when it ends."""
    return to_json(result) if as_json else printable(_TEXT[type(result)](result))


def _archive(stored: Stored, request: Request) -> bytes:
    room = min(request.max_size or archive.MAX_FILE_BYTES, archive.MAX_FILE_BYTES)
    if not (packed := archive.pack(stored.packings(room), room)):
        raise UsageError("not even the results fit in --max-size. Raise it.")
    request.warn(f"The archive holds {packed[1]}.")
    return packed[0]


FORMATS: dict[str, Callable[[Stored, Request], str | bytes]] = {
    "text": lambda stored, _: render(stored.result),
    "json": lambda stored, _: to_json(stored.result),
    "csv": lambda stored, _: _CSV[type(stored.result)](stored.result),
    "mail": mail.render,
    "markdown": lambda stored, request: markdown.render(request.document(stored)),
    "junit": lambda stored, request: junit.render(request.document(stored)),
    "html": lambda stored, request: html.render(request.document(stored), stored.charts(), request),
    "archive": _archive,
}
