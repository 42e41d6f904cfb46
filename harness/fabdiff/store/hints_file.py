"""Hints for fi_getinfo, from TOML or from pasted `fi_info` output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base import pasted
from fabdiff.base.errors import UsageError, located, unknown
from fabdiff.base.textfiles import parse_toml, read_text
from fabdiff.model import hint_names
from fabdiff.model.axes import parse_axis
from fabdiff.model.catalogue import Value

_MOST_FIELDS = 128  # TEXT_LIST_MAX in the benchmark
_MOST_CHARACTERS = 2048
_PASTE_START = re.compile(r"\s*(?:fi_(?:info|\w+_attr):\s*$|caps:|provider: )")
# Without -v, fi_info prints these under other names.
_IN_BRIEF = {
    "provider": "fabric_attr.prov_name",
    "fabric": "fabric_attr.name",
    "domain": "domain_attr.name",
    "type": "ep_attr.type",
    "protocol": "ep_attr.protocol",
}
# fi_info prints this mask of flags beside the flags themselves, whenever one of them is set.
_NOT_A_FLAG = "FI_ORDER_STRICT"
_FIX = 'Write hints like caps = ["FI_MSG"], or paste the output of `fi_info -v`.'

_AXES = {"fabric_attr.prov_name": "provider", "ep_attr.type": "endpoint"}
_PORTABLE = (
    *("caps", "mode", "tx_attr.caps", "rx_attr.caps", "ep_attr.max_msg_size"),
    *(
        f"{way}_attr.{name}"
        for way in ("tx", "rx")
        for name in ("op_flags", "msg_order", "size", "iov_limit")
    ),
    *("tx_attr.inject_size", "tx_attr.rma_iov_limit", "ep_attr.tx_ctx_cnt", "ep_attr.rx_ctx_cnt"),
    *(
        f"domain_attr.{name}"
        for name in (
            "threading",
            "control_progress",
            "data_progress",
            "resource_mgmt",
            "av_type",
            "cq_data_size",
            "mr_mode",
        )
    ),
)
_OF_ONE_NODE = ("fabric_attr.name", "domain_attr.name", "addr_format", "ep_attr.protocol")
_OF_THE_CALL = ("node", "service", "flags")  # a trial chooses its own addresses


@dataclass(frozen=True)
class Hints:
    fields: dict[str, str]  # by name, such as "ep_attr.type"; flags have commas between
    api: str | None = None
    pasted: bool = False  # pasted output also has fields that are not hints


def _value(value: object) -> str:
    """Join flags with commas, from a list or from text as C or fi_info would write it."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return ",".join(filter(None, (word.strip() for word in re.split(r"[,|]", text.strip(" []")))))


def _from_toml(text: str) -> Iterator[tuple[str, str]]:
    for key, value in parse_toml(text, _FIX).items():
        if isinstance(value, float):
            raise UsageError(f'quote it, as in {key} = "1.10"; as a number that would be 1.1.')
        members = (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
        yield from ((name.lower().removeprefix("fi_"), _value(v)) for name, v in members.items())


def _entries(text: str) -> Iterator[tuple[str, str]]:
    """Yield the keys and values. A mailer may have wrapped a list."""
    wrapped = r"\[[^\]\n]*(?:\n(?:FI_[^\]:\n]*|(?=\])))+\]?"
    for key, rest in re.findall(rf"^(\w+):[ \t]*({wrapped}|.*)", text, re.MULTILINE):
        yield key, rest.replace("\n", " ").strip()


def _without_cuts(value: str, *, is_last: bool) -> str:
    """Leave out an ellipsis, and a last name that the end of the paste may have cut in two."""
    words = _value(value.replace(_NOT_A_FLAG, "")).split(",")
    words = [word for word in words if not re.search(r"\.\.\.|…", word)]
    is_cut = ("]" not in value) if value.startswith("[") else is_last and value.startswith("F")
    return ",".join(
        words[:-1] if is_cut and words and not hint_names.is_known(words[-1]) else words
    )


def _paste_in(text: str) -> str | None:
    """Give the lines of the first node or rank that printed an fi_info, from there on."""
    lines = pasted.lines_of(text)
    starts = [n for n, line in enumerate(lines) if _PASTE_START.match(line.text)]
    if not starts:
        return None
    # Where a paste has both, the output of -v tells more.
    first = min(starts, key=lambda n: lines[n].text.lstrip().startswith("provider"))
    own = (line.text.strip() for line in lines[first:] if line.label in ("", lines[first].label))
    return "\n".join(own)


def _from_brief_paste(text: str) -> Iterator[tuple[str, str]]:
    first = text.partition("\nprovider:")[0]
    return ((_IN_BRIEF[key], value) for key, value in _entries(first) if key in _IN_BRIEF)


def _from_paste(text: str) -> Iterator[tuple[str, str]]:
    """Parse the first entry. Indentation may be lost."""
    section, seen, entries = "", set[str](), list(_entries(text))
    for number, (key, value) in enumerate(entries, 1):
        if key == "fi_info" and seen:
            return
        if not value:
            section = "" if key == "fi_info" else f"{key.removeprefix('fi_')}."
        elif section + key in seen:
            return
        elif value not in ("(null)", "(nil)"):
            seen.add(section + key)
            whole = _without_cuts(value, is_last=number == len(entries))
            yield from [(section + key, whole)] if whole or value.startswith("[") else []


def read_hints(path: Path) -> Hints:
    with located(path):
        paste = _paste_in(text := read_text(path))
        parse = _from_brief_paste if paste and paste.startswith("provider") else _from_paste
        fields = dict(parse(paste) if paste else _from_toml(text))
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
    return Hints(fields, api if api != "0.0" else None, bool(paste))


def hints_for_trials(path: Path) -> tuple[dict[str, str], dict[str, list[Value]]]:
    """Return the hints that a rank takes, and the axes that the file's other fields choose."""
    hints = read_hints(path)
    fields, axes = dict(hints.fields), {}
    with located(path):
        for field, axis in _AXES.items():
            if text := fields.pop(field, "").lower().removeprefix("fi_ep_").replace("unspec", ""):
                axes[axis] = parse_axis(axis, [text])[1]
        # Pasted output is an answer, and names one node's device. A file's own choices stand.
        known = _PORTABLE if hints.pasted else (*_PORTABLE, *_OF_ONE_NODE)
        if not hints.pasted and (strange := fields.keys() - {*known, *_OF_THE_CALL}):
            raise unknown("field", min(strange), [*known, *_AXES, "api"])
    taken = {name: value for name, value in fields.items() if name in known and value}
    return taken | ({"api": hints.api} if hints.api and not hints.pasted else {}), axes
