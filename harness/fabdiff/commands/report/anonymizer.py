"""A copy of stored data that keeps only the text that is known to be safe to publish.

Each text field of each stored struct has a rule in `Anonymizer._rules`. A field with none is
withheld, so that one which is added later cannot leak.
"""

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, TypeVar

import msgspec

from fabdiff.analysis import result as judged
from fabdiff.analysis import survey_result as surveyed
from fabdiff.commands.bisect import result as bisected
from fabdiff.commands.bisect.directory import State
from fabdiff.commands.history import result as history
from fabdiff.commands.hunt import result as hunted
from fabdiff.commands.report.own_words import OwnWords
from fabdiff.commands.report.stand_ins import StandIns
from fabdiff.model import hosts
from fabdiff.model import trial as records
from fabdiff.model.catalogue import AXES, Axis, Wait, Workload
from fabdiff.model.flags import flag_of
from fabdiff.model.metrics import Formula, Metric
from fabdiff.model.profile import Function
from fabdiff.model.program import Program
from fabdiff.model.run import Header, Method, Setup, Side
from fabdiff.model.settings import SETTINGS, Setting, Settings
from fabdiff.model.summary import Judged, Summary
from fabdiff.model.survey import Offer, SurveyMethod
from fabdiff.model.version import Version
from fabdiff.nodes.launchers import LAUNCHERS

WHAT_IS_KEPT = (
    "Anonymized. Kept: figures, cells, workloads, programs' names and parameters, and numeric "
    "settings; the names of versions and "
    "runs; releases, checksums, commit hashes and titles; CPU, kernel, compiler and NIC models, "
    "and PCI addresses; compiler flags; the names of functions and of their source files; "
    "fabdiff's own messages; and libfabric's variables where they hold a number, a switch or a "
    "provider. Hosts, users, addresses, paths, commands, other variables and the ranks' output are "
    "replaced or left out."
)
WITHHELD = "(withheld)"

T = TypeVar("T")
Rule = Callable[[str], str]

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|AUTH|UUID|VNI|GID|ADDR")
_PLAIN_VALUE = re.compile(
    r"-?\d{1,10}[kmg]?|(?:[,^;]?(?:on|off|yes|no|true|false|warn|trace|info|debug|disabled|memhooks"
    r"|userfaultfd|tcp|udp|verbs|shm|sockets|efa|cxi|opx|psm[23]|ucx|(?:ofi_)?rx[md])\b)+",
    re.IGNORECASE,
)
_USUAL_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH")
_PUBLIC_SOURCE = re.compile(r"system|raw|imported|conda:[\d.]+(=\w+)?|debian:[a-z-]+")
_PUBLIC_REF = re.compile(r"[0-9a-f]{7,64}|v?\d[\d.]*(rc\d+)?|(origin/)?(main|master)|HEAD")
_RELEASE_AND_HASH = re.compile(r"\S+ \(\w+\)")
_SUBCOMMANDS = ("fabdiff", "compare", "survey", "hunt", "bisect", "nightly")
_SWITCHES = ("--resume", "--strict", "--json", "--profile", "--exact", "--dry-run")
_PLAIN_FLAGS = (*AXES, "set", "for", "starts", "build_timeout", "bisect_budget")


def _keep(text: str) -> str:
    return text


def _withhold(text: str) -> str:
    return WITHHELD


def _blank_pattern(text: str) -> str:
    return "PATTERN"


def _without_pattern(metric: str) -> str:
    return f"{metric.partition('=')[0]}=({_blank_pattern(metric)})"


def _fields(rule: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


class Anonymizer:
    def __init__(self, documents: Sequence[object]) -> None:
        """`documents` are the stored structs that name the hosts and versions."""
        self._stand_ins = StandIns(msgspec.json.decode(msgspec.json.encode(documents)))
        self.text, self.name = self._stand_ins.text, self._stand_ins.name
        self.hosts = self._stand_ins.hosts
        headers = [one for one in documents if isinstance(one, Header)]
        setups = [setup for header in headers for setup in header.versions.values()]
        setups += [one for one in documents if isinstance(one, Setup)]
        self._known_variables = {name for setup in setups for name in setup.parameters}
        self._version_names = {setup.version.name for setup in setups}
        self.own_words = OwnWords(documents, self.text)
        self._setting_rules = {name: self._setting_rule(one) for name, one in SETTINGS.items()}
        self._setting_rules |= {"on": self._site, "given": _keep}
        self._setting_rules |= {"ready": _blank_pattern, "metrics": _without_pattern}
        self._flag_rules = self._rules_of_flags()
        self._rules = self._rules_of_runs() | self._rules_of_results()
        # A rewrite gets the field's whole value, where a rule gets each text in it.
        self._rewrites: dict[tuple[type, str], Callable[[Any], object]] = {
            (Header, "command"): self._argv,
            (State, "question"): self._argv,
            (Settings, "versions"): lambda _: {},
            (Settings, "expect"): lambda _: [],
            (Settings, "config_file"): lambda _: None,
            (Version, "env"): self._variables,
            (Setup, "inherited"): self._variables,
            (Setup, "dropped"): lambda names: list(self._variables(dict.fromkeys(names, "0"))),
            (records.RankRecord, "env"): self._variables,
            (records.Trial, "output"): lambda _: None,
            (judged.CellResult, "output"): lambda _: None,
            (records.Trial, "files"): lambda _: [],
            (judged.CellResult, "files"): lambda _: [],
            (judged.CellResult, "why"): self._reasons,
            (bisected.StepResult, "why"): self._reasons,
        }
        # A headline is written afresh from the other fields whenever a result is opened.
        for owner in (judged.Result, hunted.HuntResult, bisected.BisectResult):
            self._rewrites[owner, "headline"] = lambda _: ""

    def _rules_of_runs(self) -> dict[type, dict[str, Rule]]:
        path, message, name, nodes = self._path, self.message, self.name, self._stand_ins.hosts
        own = self.own_words.keep
        return {
            Header: _fields(_keep, "mode fabdiff created cells benchmarks") | {"on": self._site},
            Settings: self._setting_rules,
            Method: _fields(_keep, "driver gates changed_functions"),
            SurveyMethod: {"use": _keep, "by_release": name},
            Offer: _fields(_keep, "provider endpoint sleeping_waits sends"),
            Axis: _fields(_keep, "name kind default help choices"),
            Workload: _fields(_keep, "summary speed gates uses only_endpoint printed")
            | _fields(own, "name parameters"),
            Wait: _fields(_keep, "name summary"),
            Metric: _fields(own, "name unit") | {"help": _keep},
            Formula: _fields(_keep, "workload text if_missing"),
            Program: _fields(self._numbered("command"), "run server")
            | _fields(_keep, "parse parameters tests")
            | {"ready": _blank_pattern, "metrics": _without_pattern},
            records.Row: {"test": own},
            records.Usage: _fields(_keep, "provider endpoint api caps mode"),
            Side: _fields(name, "label client server"),
            Setup: _fields(name, "compiler library_compiler")
            | {"libibverbs": path, "parameters": self.text, "library_flags": self._flags},
            Function: self._rules_of_functions() | {"owner": _keep},
            Version: _fields(_keep, "release sha256 origin borrowed_headers api plugins commit")
            | {"built_with": _keep}
            | _fields(path, "library include_dir search_dirs")
            | {"name": name, "source": self._source, "build": self._numbered("command")},
            hosts.Host: _fields(nodes, "name reached_as")
            | _fields(name, "kernel cpu governor")
            | {"peer_cpus": _keep},
            hosts.Nic: _fields(_keep, "state link_layer rate firmware")
            | _fields(self.text, "device interface passed_over")
            | {"gid": self._numbered("address")},
            hosts.Interrupt: {"cpus": _keep},
            hosts.Card: _fields(_keep, "root_bus path"),
            hosts.Neighbour: {"shares": _keep},
            hosts.Probe: {"pmu": _keep},
            hosts.Watch: {"gaps": message},
            records.Trial: _fields(_keep, "cell kind status failure stacks")
            | {"side": name}
            | _fields(message, "reason no_turns"),
            records.RankRecord: _fields(_keep, "status failure")
            | {"reason": message, "info": self.text},
            records.Library: {"release": _keep} | _fields(path, "libfabric libibverbs plugins"),
            records.Meter: _fields(_keep, "method blind_spots shared") | {"reason": message},
            records.Event: _fields(_keep, "method domain threads") | {"reason": message},
            records.Alongside: {"reason": message},
        }

    def _rules_of_results(self) -> dict[type, dict[str, Rule]]:
        message, name, on = self.message, self.name, {"on": self._site}
        return {
            judged.Result: on | {"versions": self._description, "notes": message},
            judged.CellResult: _fields(_keep, "cell id label failure")
            | _fields(name, "base new")
            | _fields(message, "reason notes")
            | {"domains": self.text},
            judged.MetricResult: {"unit": _keep, "reason": message},
            judged.FunctionCost: self._rules_of_functions() | _fields(_keep, "unit includes"),
            judged.ProgramUse: _fields(_keep, "program wait text like warnings")
            | {"version": name},
            judged.Why: {"kind": _keep} | _fields(message, "text brief"),
            judged.Cause: {"new": name, "kind": _keep, "text": message},
            judged.Advice: {"version": name, "cells": _keep, "text": _keep},
            judged.BusLoad: _fields(_keep, "role direction") | {"host": self._stand_ins.hosts},
            surveyed.SurveyResult: _fields(_keep, "use suspects not_reached")
            | {"by_release": name},
            surveyed.Finding: _fields(_keep, "provider lead metric proven alike clear")
            | _fields(name, "base new"),
            surveyed.Coverage: {"new": name, "provider": _keep},
            surveyed.ReleaseRow: _fields(_keep, "id label metric"),
            judged.Floor: {"reason": message},
            hunted.HuntResult: on | _fields(_keep, "cell label metric"),
            hunted.VersionResult: {
                "name": name,
                "description": self._description,
                "signature": _keep,
                "reason": message,
            },
            hunted.Incident: _fields(_keep, "kind signatures"),
            hunted.Evidence: _fields(_keep, "disturbances stacks"),
            State: {"skipped": self._first_clause},
            bisected.BisectResult: on
            | _fields(_keep, "cell label metric unit quietest_metric reason")
            | _fields(name, "culprit range")
            | {"skipped": self._first_clause, "command": self._command_line},
            bisected.StepResult: _fields(name, "range run") | {"touched": _keep},
            bisected.Revision: _fields(name, "id title"),
            bisected.Point: {"id": name},
            Summary: _fields(_keep, "created method labels commit")
            | _fields(self._identity, "baseline version")
            | {"machine": name},
            history.HistoryResult: {"notes": self._first_clause},
            Judged: {"standing": _keep},
            history.Loss: _fields(_keep, "id cell metric commit")
            | _fields(self._identity, "version last_good")
            | {"since": name},
            history.Mark: {"run": name, "kind": _keep, "changed": self._identity},
            history.Night: {"run": name, "created": _keep, "commit": _keep}
            | _fields(self._identity, "baseline version"),
            history.Event: _fields(_keep, "kind cause")
            | _fields(name, "first last")
            | {"changed": self._identity},
            history.MethodChange: {"run": name, "changed": _keep},
            history.Effect: _fields(_keep, "cell id metric"),
        }

    def _rules_of_functions(self) -> dict[str, Rule]:
        return {"name": _keep, "object": self.name, "file": self.name}

    def _flags(self, text: str) -> str:
        """Keep a compiler's switches, but not their values, which may be paths."""
        return " ".join(word.partition("=")[0] if "/" in word else word for word in text.split())

    def _numbered(self, kind: str) -> Rule:
        return lambda text: self._stand_ins.of(kind, text)

    def _path(self, text: str) -> str:
        return self._stand_ins.of("path", text)

    def message(self, text: str) -> str:
        """Keep only the first line, which is fabdiff's own; further ones quote other programs."""
        return self.text(text.partition("\n")[0])

    def _first_clause(self, text: str) -> str:
        """Keep the text before the colon, after which a message quotes other programs."""
        return self.message(text.partition(": ")[0])

    def _site(self, text: str) -> str:
        launcher, colon, where = text.partition(":")
        if launcher.lower() not in LAUNCHERS:
            return WITHHELD
        hide = self._stand_ins.hosts if launcher.lower() == "ssh" else self._numbered("site")
        return launcher + colon + (where and hide(where))

    def _ref(self, text: str) -> str:
        return text if _PUBLIC_REF.fullmatch(text) else self._stand_ins.of("ref", text)

    def _source(self, text: str) -> str:
        if _PUBLIC_SOURCE.fullmatch(text) or text in self._version_names:
            return self.name(text)
        if text.startswith("git:") and "@" in text:
            directory, _, ref = text[4:].rpartition("@")
            return f"git:{self._path(directory)}@{self._ref(ref)}"
        return self._path(text)

    def _description(self, text: str) -> str:
        return self.message(text.partition(" from ")[0].rstrip(","))

    def _identity(self, text: str) -> str:
        """Hide the variables in a history's name for a version, but keep its release and hash."""
        if not (found := _RELEASE_AND_HASH.match(text)) or "=" not in text:
            return self.name(text)
        return f"{found[0]} {self._stand_ins.of('settings', text[found.end() :])}"

    def _variables(self, variables: dict[str, str]) -> dict[str, str]:
        """Hide variables, but keep different values different so that a report shows a change."""
        kept = {}
        for name, value in variables.items():
            is_known = name in self._known_variables
            is_plain = is_known and not _SECRET_NAME.search(name) and _PLAIN_VALUE.fullmatch(value)
            if not is_known and name not in _USUAL_VARIABLES:
                name = self._stand_ins.of("VARIABLE", name).replace("-", "_")
            kept[name] = value if is_plain else self._stand_ins.of("value", value)
        return kept

    def _reasons(self, reasons: list[judged.Why]) -> list[judged.Why]:
        return [
            judged.Why(why.kind, "Variables differ.")
            if why.kind == "environment"
            else self.clean(why)
            for why in reasons
        ]

    def _setting_rule(self, setting: Setting) -> Rule:
        plain = {"public": _keep, "withheld": _withhold}
        return plain.get(setting.privacy) or self._numbered(setting.privacy)

    def _rules_of_flags(self) -> dict[str, Rule]:
        rules = {
            **dict.fromkeys(_PLAIN_FLAGS, _keep),
            **{n: self._setting_rules[n] for n, setting in SETTINGS.items() if setting.metavar},
            **_fields(self._path, "out config repo dir from path"),
            **_fields(self._source, "baseline tonight"),
            **_fields(self._ref, "good bad"),
            "versions": self.name,
            "build": self._numbered("command"),
        }
        return {flag_of(name): rule for name, rule in rules.items()}

    def _argv(self, argv: list[str]) -> list[str]:
        words, pending = [], None
        for word in argv:
            flag, equals, value = word.partition("=")
            rule = None if pending else self._flag_rules.get(flag)
            if rule:
                words.append(f"{flag}={rule(value)}" if equals else flag)
            elif pending:
                words.append(pending(word))
            else:
                is_named = self._version_names >= {*word.split(":")}
                is_known = is_named or word in (*_SUBCOMMANDS, *_SWITCHES)
                is_known |= bool(_PUBLIC_SOURCE.fullmatch(word))
                words.append(self.name(word) if is_known else WITHHELD)
            pending = None if equals else rule
        return list(map(self.own_words.hide, words))

    def _command_line(self, text: str) -> str:
        with suppress(ValueError):
            return shlex.join(self._argv(shlex.split(text)))
        return WITHHELD

    def _field(self, owner: type, name: str, value: object) -> object:
        if value is not None and (rewrite := self._rewrites.get((owner, name))):
            return rewrite(value)
        cleaned: Any = self._apply(self._rules.get(owner, {}).get(name, _withhold), value)
        # The keys of these fields name versions. All other keys are fabdiff's own words.
        if name in ("versions", "skipped", "offers") and isinstance(cleaned, dict):
            return {self.name(key): item for key, item in cleaned.items()}
        return cleaned

    def _apply(self, rule: Rule, value: Any) -> Any:
        if isinstance(value, msgspec.Struct | Settings):
            return self.clean(value)
        if isinstance(value, str) and not isinstance(value, Enum):
            return self.own_words.hide(rule(value))
        if isinstance(value, dict):
            hide = self.own_words.hide  # A key may be a cell's id.
            return {
                hide(key) if isinstance(key, str) else key: self._apply(rule, item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return type(value)(self._apply(rule, item) for item in value)
        return value

    def clean(self, struct: T) -> T:
        owner: Any = type(struct)
        names = [*SETTINGS, "given"] if owner is Settings else owner.__struct_fields__
        cleaned: T = owner(**{n: self._field(owner, n, getattr(struct, n)) for n in names})
        return cleaned
