"""Hints for fi_getinfo, from TOML or from pasted `fi_info -v` output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fabdiff.errors import UsageError, located
from fabdiff.matrix.config import parse_toml, read_text

_MOST_FIELDS = 128  # TEXT_LIST_MAX in the benchmark
_MOST_CHARACTERS = 2048
_PASTED = re.compile(r"^[>\s]*(fi_info|caps):", re.MULTILINE)


@dataclass(frozen=True)
class Hints:
    fields: dict[str, str]  # by name, such as "ep_attr.type"; flags have commas between
    api: str | None = None
    pasted: bool = False  # then it also has fields that are not hints


def _value(value: object) -> str:
    """A list of flags, or flags as C or fi_info would write them."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return ",".join(filter(None, (word.strip() for word in re.split(r"[,|]", text.strip(" []")))))


def _from_toml(text: str) -> Iterator[tuple[str, str]]:
    for key, value in parse_toml(text).items():
        if isinstance(value, float):
            raise UsageError(f'quote it, as in {key} = "1.10"; as a number that would be 1.1.')
        members = (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
        yield from ((name.lower().removeprefix("fi_"), _value(v)) for name, v in members.items())


def _from_paste(text: str) -> Iterator[tuple[str, str]]:
    """The first entry. A mail's quote marks and lost indentation do no harm."""
    section, seen = "", set[str]()
    for key, value in re.findall(r"^[> \t]*(\w+):[ \t]*(.*?)[ \t]*$", text, re.MULTILINE):
        if key == "fi_info" and seen:
            return
        if not value:
            section = "" if key == "fi_info" else f"{key.removeprefix('fi_')}."
        elif section + key in seen:
            return
        elif value not in ("(null)", "(nil)"):
            seen.add(section + key)
            yield section + key, _value(value)


def read_hints(path: Path) -> Hints:
    with located(path):
        text = read_text(path)
        pasted = bool(_PASTED.search(text))
        fields = dict(_from_paste(text) if pasted else _from_toml(text))
        api = fields.pop("fabric_attr.api_version", None) or fields.pop("api", None)
        if not fields:
            raise UsageError('it has no hints. Add some, such as caps = ["FI_MSG"].')
        lines = [f"{name}={value}" for name, value in fields.items()] + [api or ""]
        if len(fields) > _MOST_FIELDS or any(
            len(x) > _MOST_CHARACTERS or not x.isprintable() for x in lines
        ):
            raise UsageError(
                f"it has over {_MOST_FIELDS} fields, or a value that is not a short line."
            )
    return Hints(fields, api if api != "0.0" else None, pasted)
