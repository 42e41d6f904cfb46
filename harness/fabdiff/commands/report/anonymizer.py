"""Copies of stored structs that keep only the text that is known to be safe to publish.

Each field declares its kind of text, as model/privacy.py says, and each kind has a rule here.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from fabdiff.analysis.result import Why
from fabdiff.commands.report import command_lines, known, printed
from fabdiff.commands.report.own_words import OwnWords, cells_in, parameters_of
from fabdiff.commands.report.stand_ins import Names, Numbers, Sentences
from fabdiff.commands.report.variables import PLAIN_VALUE, Variables
from fabdiff.model.catalogue import WORKLOADS
from fabdiff.model.privacy import Privacy, rewritten
from fabdiff.model.run import Header, Setup
from fabdiff.model.version import VERSION_NAME
from fabdiff.nodes.launchers import LAUNCHERS

WITHHELD = "(withheld)"

T = TypeVar("T")

_PUBLIC_REF = re.compile(r"[0-9a-f]{7,64}|v?\d[\d.]*(rc\d+)?|(origin/)?(main|master)|HEAD")
_PUBLIC_OBJECT = re.compile(r"[\w.+-]+\.so[\d.]*|fabdiff-bench|\?")
# A history names a version by its release and its hash, and then its variables.
_IDENTITY = re.compile(r"(?P<library>[^=]*?\) )?(?P<variables>.*=.*)", re.DOTALL)
_HASH_IN_IDENTITY = re.compile(r"\((\w+)\)")
_KEY_IN_COMMAND = re.compile(
    r"""(?:key|token|secret|pass|auth)\w*[= ]['"]?([^\s'";]+)""", re.IGNORECASE
)


def _without_paths(flags: str) -> str:
    """Keep a compiler's switches, but not those values that are paths."""
    return " ".join(word.partition("=")[0] if "/" in word else word for word in flags.split())


class Anonymizer:
    def __init__(self, records: Sequence[object]) -> None:
        """`records` are the stored structs that name the hosts, versions and cells."""
        self._found = found = known.collect(records)
        headers = [record for record in records if isinstance(record, Header)]
        setups = [setup for header in headers for setup in header.versions.values()]
        setups += [record for record in records if isinstance(record, Setup)]
        self._version_names = {setup.version.name for setup in setups}
        self._numbers = Numbers()
        self._names = Names(self._numbers, dict(known.names_in(found)))
        for host in found["host"]:  # The run's own nodes get the first numbers.
            self._names.hide_all(host)
        self._variables = Variables(self._numbers, {n for s in setups for n in s.parameters})
        self._own_words = OwnWords(self._numbers, self._parameters(headers))
        self._rules = self._rules_by_kind()
        hashes = _HASH_IN_IDENTITY.findall(" ".join(map(self._identity, found["identity"])))
        shown = [*map(self.name, found["name"]), *hashes]
        self._sentences = Sentences(self._numbers, self._names, dict(self._secrets()), shown)
        self._own_words.hide_tests(self._sentences.hide)

    def _rules_by_kind(self) -> dict[Privacy | None, Callable[[Any], Any]]:
        def numbered(kind: str) -> Callable[[str], str]:
            return functools.partial(self._numbers.of, kind)

        words, is_version = self._own_words, self._is_version
        return {
            None: lambda text: WITHHELD,
            "withheld": lambda text: WITHHELD,
            "left out": lambda value: type(value)(),
            "public": words.in_text,
            "own": words.in_text,
            "name": self.name,
            "text": self.text,
            "message": self._message,
            "clause": lambda text: self._message(text).partition(": ")[0],
            "output": lambda text: printed.stacks_and_logs(text, self._message),
            "reasons": lambda reasons: list(map(self._reason, reasons)),
            "host": self._names.hide_all,
            "on": self._where,
            "address": numbered("address"),
            "site": numbered("site"),
            "path": numbered("path"),
            "command": numbered("command"),
            "pattern": lambda text: "PATTERN",
            "metric": lambda text: re.sub("=.*", "=(PATTERN)", text, flags=re.DOTALL),
            "test": lambda text: self._sentences.hide(text),
            "cell": words.in_cell,
            "parameters": words.in_parameters,
            "variable": self._variables.name,
            "variables": self._variables.hide,
            "ref": self._ref,
            "source": self._source,
            "description": lambda text: self.text(text).partition(" from ")[0].rstrip(","),
            "identity": self._identity,
            "facts": lambda facts: {key: self._fact(key, fact) for key, fact in facts.items()},
            "object": self._object,
            "flags": _without_paths,
            "argv": lambda argv: command_lines.rewrite_argv(argv, self._apply, is_version),
            "command line": lambda line: command_lines.rewrite_line(line, self._apply, is_version),
        }

    def _parameters(self, headers: list[Header]) -> Iterator[tuple[str, str]]:
        workloads = (workload for header in headers for workload in header.catalogue.workloads)
        built_in = {*WORKLOADS, *(w.name for w in workloads if not w.is_program)}
        for parameters in self._found["parameters"]:
            yield from ((name, value) for name, values in parameters.items() for value in values)
        cells = [*self._found["cell"], *cells_in(dict.fromkeys(self._found["public"]))]
        yield from parameters_of(cells, built_in)

    def _secrets(self) -> Iterator[tuple[str, str]]:
        """Yield what is replaced as a field, with its stand-in, since a sentence may quote it."""
        found, numbers = self._found, self._numbers
        yield from ((value, safe) for (_, value), safe in self._own_words.values.items())
        for name, value in (pair for env in found["variables"] for pair in env.items()):
            safe_name, safe_value = self._variables.name(name), self._variables.value(name, value)
            yield from ((name, safe_name), (f"{name}={value}", f"{safe_name}={safe_value}"))
            if not PLAIN_VALUE.fullmatch(value):
                yield value, safe_value
        for key in _KEY_IN_COMMAND.findall("\n".join(found["command"])):
            yield key, numbers.of("value", key)
        # A path with spaces can be found in a sentence only if it is known.
        paths = {text.removeprefix("git:").partition("@")[0] for text in found["source"]}
        spaced = sorted(path for path in {*paths, *found["path"]} if " " in path)
        for path in (*spaced, *(re.sub(r"/[^ ]*$", "", path) for path in spaced)):
            yield path, numbers.of("path", path)
        kinds: tuple[Privacy, ...] = ("command", "pattern", "metric", "variable", "identity", "ref")
        for kind in (*kinds, "source"):
            yield from ((text, self._apply(kind, text)) for text in found[kind])

    def name(self, text: str) -> str:
        return self._names.hide_known(self._own_words.in_text(text))

    def text(self, text: str) -> str:
        return self._sentences.hide(self._own_words.in_text(text))

    def _message(self, text: str) -> str:
        return self._sentences.hide_unknown(self.text(text).partition("\n")[0])

    def _where(self, text: str) -> str:
        launcher, colon, where = text.partition(":")
        if launcher.lower() not in LAUNCHERS:
            return WITHHELD
        return (
            launcher + colon + self._apply("host" if launcher.lower() == "ssh" else "site", where)
        )

    def _is_version(self, word: str) -> bool:
        return self._version_names >= {*word.split(":")} or bool(
            known.PUBLIC_SOURCE.fullmatch(word)
        )

    def _ref(self, text: str) -> str:
        return text if _PUBLIC_REF.fullmatch(text) else self._numbers.of("ref", text)

    def _object(self, text: str) -> str:
        """Keep a library's name. A program's is part of a command, which is withheld."""
        is_public = _PUBLIC_OBJECT.fullmatch(text)
        return self.name(text) if is_public else self._numbers.of("program", text)

    def _source(self, text: str) -> str:
        if self._is_version(text) or VERSION_NAME.fullmatch(text):
            return self.name(text)
        if text.startswith("git:") and "@" in text:
            directory, _, ref = text[4:].rpartition("@")
            return f"git:{self._numbers.of('path', directory)}@{self._ref(ref)}"
        return self._numbers.of("path", text)

    def _identity(self, text: str) -> str:
        if found := _IDENTITY.fullmatch(text):
            return (found["library"] or "") + self._numbers.of("settings", found["variables"])
        return self.name(text)

    def _fact(self, topic: str, fact: Any) -> Any:
        if not isinstance(fact, str):  # The values before and after a change, or None.
            return fact and tuple(self._fact(topic, value) for value in fact)
        # A digest of the programs' commands would confirm a guess at a password in them.
        kinds: dict[str, Privacy] = {"nodes": "host", "programs": "command"}
        return self._apply(kinds.get(topic, "identity"), fact)

    def _reason(self, why: Why) -> Why:
        if why.kind == "environment" and not self._variables.are_safe_in(why.text):
            return Why(why.kind, "Variables differ.")
        return self.clean(why)

    def _apply(self, privacy: Privacy | None, value: T) -> T:
        cleaned: T = self._rules[privacy](value)
        return cleaned

    def clean(self, record: T) -> T:
        return rewritten(record, self._apply)

    def remarks(self) -> Iterator[str]:
        return self._own_words.remarks(self._found["own"])
