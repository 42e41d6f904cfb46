"""What stored data tells of its own site. The anonymizer looks for these names in all text."""

import getpass
import re
import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from fabdiff.commands.report import command_lines
from fabdiff.model.privacy import Privacy, rewritten
from fabdiff.model.version import name_for

PUBLIC_SOURCE = re.compile(
    r"system|raw|imported|conda:[\d.]+(=\w+)?|debian:[a-z-]+|module:libfabric(/[\d.]+)?"
)
_HOME = re.compile(r"(?:/home|/users|/u)/([\w.-]+)|(?<!\w)~([\w.-]+)", re.IGNORECASE)
# A version that is named after its path or branch keeps a name that is made of these.
_PLAIN_NAME = re.compile(
    r"(?:(?:v?\d+(?:rc\d+)?|[0-9a-f]{7,}|[a-z]|libfabric|git|origin|main|master|head|tar|gz|bz2|xz"
    r"|working|tree|old|new|base|good|bad|patched|build|install|prefix|src|usr|opt|local|module)"
    r"(?:[-_.+]|$))+",
    re.IGNORECASE,
)

Found = defaultdict[Privacy | None, list[Any]]


def collect(records: Iterable[object]) -> Found:
    """Gather all that these structs hold, by its declared kind."""
    found: Found = defaultdict(list)

    def note(privacy: Privacy | None, value: Any) -> Any:
        if privacy == "argv":
            command_lines.rewrite_argv(value, note, lambda word: False)
        elif privacy == "command line":
            command_lines.rewrite_line(value, note, lambda word: False)
        else:
            found[privacy].append(value)
        return value

    for record in records:
        rewritten(record, note)
    return found


def _in_hosts(text: str) -> Iterator[tuple[str, str]]:
    for word in map(str.strip, text.split(",")):
        user, _, host = word.rpartition("@")
        first, _, domain = host.partition(".")
        yield from ((user, "user"), (host, "host"), (first, "host"), (domain, "domain"))


def _own_host() -> str:
    with suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return socket.gethostname()


def _nodes(facts: dict[str, Any]) -> Iterable[str]:
    nodes = facts.get("nodes") or ()
    return [nodes] if isinstance(nodes, str) else filter(None, nodes)


def names_in(found: Found) -> Iterator[tuple[str, str]]:
    """Yield each private name, and the kind of thing that it names."""
    for source in found["source"]:
        is_path = "/" in source or source.lower().startswith(("git:", "module:"))
        if is_path and not _PLAIN_NAME.fullmatch(name := name_for(source)):
            yield name, "version"
    texts = {value for values in found.values() for value in values if isinstance(value, str)}
    texts |= {value for variables in found["variables"] for value in variables.values()}
    for home in _HOME.findall("\n".join(sorted(texts))):
        yield "".join(home), "user"
    hosts = [*found["host"], *(nodes for facts in found["facts"] for nodes in _nodes(facts))]
    sites = list(found["site"])
    for launcher, _, where in (text.partition(":") for text in found["on"]):
        (hosts if launcher.lower() == "ssh" else sites).append(where)
    for kind, lists in (("site", sites), ("address", found["address"])):
        yield from ((word.strip(), kind) for text in lists for word in text.split(","))
    for text in (*hosts, _own_host()):
        yield from _in_hosts(text)
