"""Stand-ins for the hosts, users, addresses and paths in a text, one for each name."""

import getpass
import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

_SITE_FIELDS = {"address": "address", "control_address": "address"} | dict.fromkeys(
    ("account", "constraint"), "site"
)
_COMMON_NAMES = {"lab", "the lab", "this machine", "localhost", "root", "ssh", "slurm", "local"}
# A name this short is replaced only as it is spelled, so that a host "vm" leaves "VM" alone.
_LONGEST_ACRONYM = 3

_KNOWN_LIBRARY = re.compile(r"/lib(fabric|ibverbs|rdmacm)\.so[\d.]*$")
_HOME = re.compile(r"(?:/home|/users|/u)/([\w.-]+)|(?<!\w)~([\w.-]+)", re.IGNORECASE)
_PATH = r"""(?<![\w.)/%])(?:~[\w.-]*|\.\.?)?(?:/[^\s/:;,'"()]+)+(?<!\.)"""
_PATTERNS = {
    "user": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b",
    "guid": r"\b(?:[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5,}|[0-9a-f]{4}(?::[0-9a-f]{4}){3}(?![:\w])"
    r"|0x[0-9a-f]{14,16}|(?:enx|ibx|rocex)[0-9a-f]{12,})\b",
    "ipv6": r"(?<![\w:])[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?!\w)",
    "address": r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
}


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in decoded JSON, with the nearest key above it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, "nodes" if name == "name" and "peer_cpus" in value else name)


def _names_in(key: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield each name in a field's text, and the kind of thing that it names."""
    for home in _HOME.findall(text):
        yield "".join(home), "user"
    if key == "on":
        launcher, _, text = text.partition(":")
        key = "nodes" if launcher.lower() == "ssh" else "account"
    for word in map(str.strip, text.split(",")):
        if key in ("nodes", "reached_as"):
            user, _, host = word.rpartition("@")
            first, _, domain = host.partition(".")
            yield from ((user, "user"), (host, "host"), (first, "host"), (domain, "domain"))
        elif key in _SITE_FIELDS:
            yield word, _SITE_FIELDS[key]


def any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"


class StandIns:
    def __init__(self, documents: Iterable[Any]) -> None:
        """`documents` are decoded JSON that names the hosts and installs."""
        strings = [found for document in documents for found in _strings(document)]
        strings.append(("nodes", socket.gethostname()))
        with suppress(KeyError, OSError):
            strings.append(("nodes", f"{getpass.getuser()}@"))
        self._spellings = {
            name: kind
            for key, text in strings
            for name, kind in _names_in(key, text)
            if any(map(str.isalpha, name)) and name.lower() not in _COMMON_NAMES
        }
        self._kinds = {name.lower(): kind for name, kind in self._spellings.items()}
        # A path with spaces can be found in a sentence only if it is known.
        known = {text.removeprefix("git:").partition("@")[0] for _, text in strings}
        spaced = {text for text in known if text.startswith("/") and " " in text}
        spaced |= {re.sub(r"/[^ ]*$", "", text) for text in spaced}
        words = rf"(?P<word>(?<![^\W_])(?:{any_of(self._kinds)})(?![^\W_]))"
        patterns = {"path": rf"(?:{any_of(spaced)})[^\s:;,'\"()]*|{_PATH}"} | _PATTERNS
        groups = [f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()]
        self._words = re.compile(words, re.IGNORECASE)
        self._everything = re.compile("|".join([*groups, words]), re.IGNORECASE)
        self._numbers: dict[str, dict[str, int]] = {}

    def of(self, kind: str, text: str) -> str:
        numbers = self._numbers.setdefault(kind, {})
        number = numbers.setdefault(text, len(numbers) + 1)
        if kind != "path":
            return f"{kind}-{number}"
        library = _KNOWN_LIBRARY.search(text)
        return f"/path/{number}{library[0] if library else ''}"

    def _replace(self, match: re.Match[str]) -> str:
        kind, text = str(match.lastgroup), match[0]
        if kind == "user":
            user, _, host = text.lower().partition("@")
            return f"{self.of('user', user)}@{self.of('host', host)}"
        if kind == "word":
            if len(text) <= _LONGEST_ACRONYM and text not in self._spellings:
                return text
            return self.of(self._kinds.get(text.lower(), "host"), text.lower())
        if kind == "ipv6":
            try:
                ipaddress.IPv6Address(text)
            except ValueError:
                return text
            return self.of("address", text) if text != "::" else text
        return self.of(kind, text)

    def text(self, text: str) -> str:
        return self._everything.sub(self._replace, text)

    def name(self, text: str) -> str:
        """Replace only known names: a kernel's release, for one, can look like an address."""
        return self._words.sub(self._replace, text)

    def hosts(self, text: str) -> str:
        """Replace each word of a list of names, such as "me@node1, node2"."""

        def replace(word: re.Match[str]) -> str:
            name = word[0].lower()
            return name if name in _COMMON_NAMES else self.of(self._kinds.get(name, "host"), name)

        return text if text in _COMMON_NAMES else re.sub(r"[^\s,@]+", replace, text)
