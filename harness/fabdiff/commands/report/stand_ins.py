"""Numbered stand-ins for hosts, users, addresses, paths and secrets, and finding those in text."""

import ipaddress
import re
from collections.abc import Iterable, Mapping

_COMMON_NAMES = {
    *("lab", "the lab", "this machine", "a machine that the files do not name", "localhost"),
    *("root", "ssh", "slurm", "local", "libfabric", "fabdiff", "and"),
}
# A name this short is replaced only as it is spelled, so that a host "vm" leaves "VM" alone.
_LONGEST_ACRONYM = 3
# A secret that is shorter would be found in too many innocent words.
_SHORTEST_SECRET = 5

_STAND_IN = r"(?:host|domain|user|address|guid|site|ref|version|command|value|settings|word)-\d+"
_KNOWN_LIBRARY = re.compile(r"/lib(fabric|ibverbs|rdmacm)\.so[\d.]*$")
_PUBLIC_URL = re.compile(r"https://github\.com/(ofiwg|linux-rdma)/[\w/.#-]*")
_PATH = r"""(?<![\w.)/%])(?!(?<=<)/\w+>)(?:~[\w.-]*|\.\.?)?(?:/[^\s/:;,'"()]+)+(?<!\.)"""
_EXTENSIONS = r"so|ko|in|am|ac|sh|py|md|cc|cpp|gz|xz|txt|log|conf|toml|jsonl?|html|yml|spec"
_DOMAINS = r"[a-z]{2}|com|org|net|edu|gov|mil|lan|local|localdomain|internal|cluster|corp|example"
_LABEL = r"[a-z\d-]+\."
_PATTERNS = {
    "url": r"""(?<![\w+])[a-z][\w+]*://[^\s'"`]*[^\s'"`.,:;)]""",
    "user": r"(?<![\w.+-])(?:[\w.+-]+:)?[\w.+-]+@(?!plt\b)[\w-]+(?:\.[\w-]+)*",
    "guid": r"\b(?:[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5,}|[0-9a-f]{4}(?::[0-9a-f]{4}){3}(?![:\w])"
    r"|0x[0-9a-f]{14,16}|(?:enx|ibx|rocex)[0-9a-f]{12,})\b",
    "ipv6": r"(?<![\w:])[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?!\w)",
    "address": r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
    # Two words with a dot between them are a host only if the second is a usual domain.
    "host": rf"(?<![\w.-])(?:(?:{_LABEL}){{2,}}(?!(?:{_EXTENSIONS})\b)[a-z]{{2,}}"
    rf"|{_LABEL}(?!(?:{_EXTENSIONS})\b)(?:{_DOMAINS}))(?!\.?\w)",
}

# An error or a log line can name a host or a key that the run never recorded. These find it.
_UNKNOWN_WORD = re.compile(
    r"(?P<lead>\b(?:hostname:? |resolve (?:hostname )?|connect(?:ing)? to |(?:host|node|user)="
    r"|\w*(?:key|token|secret|password)(?:=|: )))(?P<named>[^\s,;:()]+)"
    r"|(?<![\w.-])[a-z][a-z-]*(?:\d[a-z\d-]*(?![\w(])|(?=:\d{2,5}\b))"
    r"|(?<![a-z\d])(?!0x)(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12,}",
    re.IGNORECASE,
)
_HARMLESS_WORD = re.compile(
    rf"{_STAND_IN}|\w+://.*|/path/.*|an?|the|its|addr(ess)?|route|peer|server|client|host|name|rank"
    r"|(ipv|psm|sm|mlx|hfi|cxi|ib|eth|rxe|u?int|float|crc|sha|arm|aarch|gen|accept|[lpvx])\d+",
    re.IGNORECASE,
)


def any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"


class Numbers:
    """Each text gets one stand-in, so that what differed in a run still differs in its copy."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[str, int]] = {}

    def of(self, kind: str, text: str) -> str:
        if not text:
            return text
        numbers = self._by_kind.setdefault(kind, {})
        number = numbers.setdefault(text, len(numbers) + 1)
        if kind == "path":
            library = _KNOWN_LIBRARY.search(text)
            return f"/path/{number}{library[0] if library else ''}"
        return f"{kind}_{number}" if kind.isupper() else f"{kind}-{number}"


class Names:
    """The hosts, users and the like that a run knows by name."""

    def __init__(self, numbers: Numbers, kinds: Mapping[str, str]) -> None:
        """`kinds` says what each name names, such as "host"."""
        self._numbers = numbers
        self._spellings = {
            name for name in kinds if any(map(str.isalpha, name)) and name not in _COMMON_NAMES
        }
        self._kinds = {name.lower(): kinds[name] for name in kinds if name in self._spellings}
        self.pattern = rf"(?<![^\W_])(?:{any_of(self._kinds)})(?![^\W_])"
        self._compiled = re.compile(self.pattern, re.IGNORECASE)

    def stand_in(self, name: str) -> str:
        if name.lower() in _COMMON_NAMES:
            return name
        return self._numbers.of(self._kinds.get(name.lower(), "host"), name.lower())

    def replace(self, found: re.Match[str]) -> str:
        is_acronym = len(found[0]) <= _LONGEST_ACRONYM and found[0] not in self._spellings
        return found[0] if is_acronym else self.stand_in(found[0])

    def hide_known(self, text: str) -> str:
        """Replace only known names: a kernel's release, for one, can look like an address."""
        return self._compiled.sub(self.replace, text)

    def hide_all(self, text: str) -> str:
        """Replace each word of a list of names, such as "me@node1, node2"."""
        if text in _COMMON_NAMES:
            return text
        return re.sub(r"[^\s,@]+", lambda word: self.stand_in(word[0]), text)


class Sentences:
    """Replaces what is private inside free text."""

    def __init__(
        self, numbers: Numbers, names: Names, secrets: Mapping[str, str], public: Iterable[str]
    ) -> None:
        """`secrets` has a stand-in for each. `public` has names that are shown in any case."""
        self._numbers, self._names = numbers, names
        self._secrets = {
            spelling: stand_in
            for text, stand_in in secrets.items()
            for spelling in (text, text.replace("'", "'\"'\"'"))  # as a shell would quote it
            if len(text) >= _SHORTEST_SECRET and not re.fullmatch(_STAND_IN, text)
        }
        self._public = {name[:length] for name in public for length in (12, None)}
        patterns = {
            "secret": rf"(?<!\w)(?-i:{any_of(self._secrets)})(?!\w)(?:/[^\s:;,'\"()]*)?",
            "path": _PATH,
            **_PATTERNS,
            "name": names.pattern,
        }
        groups = (f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items())
        self._pattern = re.compile("|".join(groups), re.IGNORECASE)

    def _replace(self, found: re.Match[str]) -> str:
        kind, text = str(found.lastgroup), found[0]
        match kind:
            case "secret":
                return self._secrets.get(text) or self._numbers.of("path", text)
            case "name":
                return self._names.replace(found)
            case "host":
                return text if text in self._public else self._names.stand_in(text)
            case "user":
                user, _, host = text.lower().partition("@")
                return f"{self._numbers.of('user', user)}@{self._names.stand_in(host)}"
            case "url" if not _PUBLIC_URL.fullmatch(text):
                scheme, _, rest = text.partition("://")
                return f"{scheme}://{self._numbers.of('address', rest)}"
            case "ipv6" if _is_ipv6(text):
                return self._numbers.of("address", text)
            case "url" | "ipv6":
                return text
        return self._numbers.of(kind, text)

    def _replace_unknown(self, found: re.Match[str]) -> str:
        word = found["named"] or found[0]
        if word in self._public or _HARMLESS_WORD.fullmatch(word.rstrip(".")):
            return found[0]
        return (found["lead"] or "") + self._numbers.of("word", word)

    def hide(self, text: str) -> str:
        return self._pattern.sub(self._replace, text)

    def hide_unknown(self, text: str) -> str:
        """Replace each word that looks like a node's name or a key, after `hide` has run."""
        return _UNKNOWN_WORD.sub(self._replace_unknown, text)


def _is_ipv6(text: str) -> bool:
    try:
        return not ipaddress.IPv6Address(text).is_unspecified
    except ValueError:
        return False
