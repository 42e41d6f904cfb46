"""Anonymizing a stored command line of fabdiff, flag by flag."""

import shlex
from collections.abc import Callable
from contextlib import suppress

from fabdiff.model.catalogue import AXES
from fabdiff.model.flags import flag_of
from fabdiff.model.privacy import Privacy, Rule
from fabdiff.model.settings import SETTINGS

_PLAIN_WORDS = (
    *("fabdiff", "compare", "survey", "hunt", "bisect", "nightly", "report"),
    *("--resume", "--strict", "--json", "--profile", "--exact", "--dry-run"),
)
_BY_NAME: dict[str, Privacy | None] = {
    **dict.fromkeys((*AXES, "set", "for", "starts", "build_timeout", "bisect_budget"), "public"),
    **{name: setting.privacy for name, setting in SETTINGS.items() if setting.metavar},
    **dict.fromkeys(("out", "config", "repo", "dir", "from", "path"), "path"),
    **dict.fromkeys(("baseline", "tonight", "versions"), "source"),
    **dict.fromkeys(("good", "bad"), "ref"),
    "build": "command",
}
_FLAGS = {flag_of(name): privacy for name, privacy in _BY_NAME.items()}


def _value(flag: str, text: str, rule: Rule) -> str:
    if flag == "--parameter":
        name, _, values = (part.strip() for part in text.partition("="))
        listed = rule("parameters", {name: [value.strip() for value in values.split(",")]})
        return f"{name}={','.join(listed[name])}"
    words = text.split(",") if flag in ("--versions", "--test") else [text]
    return ",".join(rule(_FLAGS[flag], word) for word in words)


def rewrite_argv(argv: list[str], rule: Rule, is_version: Callable[[str], bool]) -> list[str]:
    """Pass each flag's value through `rule`. A word that is not understood is withheld."""
    words, pending = [], None
    for word in argv:
        flag, equals, value = word.partition("=")
        if pending:
            words.append(_value(pending, word, rule))
            pending = None
        elif flag in _FLAGS and equals:
            words.append(f"{flag}={_value(flag, value, rule)}")
        elif flag in _FLAGS:
            words.append(pending := flag)
        elif word in _PLAIN_WORDS:
            words.append(word)
        else:
            words.append(rule("name" if is_version(word) else "withheld", word))
    return words


def rewrite_line(line: str, rule: Rule, is_version: Callable[[str], bool]) -> str:
    with suppress(ValueError):
        return shlex.join(rewrite_argv(shlex.split(line), rule, is_version))
    return str(rule("withheld", line))
