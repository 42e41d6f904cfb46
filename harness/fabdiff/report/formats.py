"""The table behind `report --format`."""

from collections.abc import Callable

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.report import github, html, junit, mail, markdown, series, text
from fabdiff.report.request import Reportable, Request
from fabdiff.store import archive


def to_json(result: object) -> str:
    return msgspec.json.format(msgspec.json.encode(result)).decode() + "\n"


def _archive(stored: Reportable, request: Request) -> bytes:
    room = min(request.max_size or archive.MAX_FILE_BYTES, archive.MAX_FILE_BYTES)
    if not (packed := archive.pack(request.packings(stored, room), room)):
        raise UsageError("not even the results fit in --max-size. Raise it.")
    request.warn(f"The archive holds {packed[1]}.")
    return packed[0]


FORMATS: dict[str, Callable[[Reportable, Request], str | bytes]] = {
    "text": lambda stored, request: text.render(stored.document(), verbose=request.verbose),
    "json": lambda stored, _: to_json(stored.result),
    "csv": lambda stored, _: stored.csv(),
    "series": lambda stored, _: series.render_series(stored),
    "bencher": lambda stored, _: to_json(series.as_bencher(stored)),
    "mail": mail.render,
    "markdown": lambda stored, request: markdown.render(request.document(stored)),
    "junit": lambda stored, request: junit.render(request.without_output(stored.document())),
    "github": lambda stored, _: github.render(stored.document()),
    "html": lambda stored, request: html.render(request.document(stored), stored.charts(), request),
    "archive": _archive,
}
# These repeat what the measuring command printed. All others are made to be passed on, and are
# anonymized by default.
FOR_ONES_OWN_USE = ("text", "json")
