"""A report as GitHub's workflow commands, which mark lines of a pull request."""

from fabdiff.base.text import printable
from fabdiff.report.document import Annotation, Document

_IN_A_MESSAGE = {"%": "%25", "\n": "%0A"}
_IN_A_PROPERTY = _IN_A_MESSAGE | {":": "%3A", ",": "%2C"}


def _escaped(text: str, escapes: dict[str, str]) -> str:
    return printable(text).translate(str.maketrans(escapes))


def _command(one: Annotation) -> str:
    place = {"file": one.file, "line": one.line, "title": "fabdiff"}
    properties = (f"{k}={_escaped(str(v), _IN_A_PROPERTY)}" for k, v in place.items() if v)
    return f"::{one.level} {','.join(properties)}::{_escaped(one.text, _IN_A_MESSAGE)}\n"


def render(document: Document) -> str:
    return "".join(map(_command, document.annotations or [Annotation("notice", document.finding)]))
