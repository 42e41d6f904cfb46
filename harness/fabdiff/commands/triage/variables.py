"""The changes that a search for a workaround tries, the likeliest first."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fabdiff.analysis.explain.settings import DEFAULT_IN_HELP
from fabdiff.analysis.finding import Aspect
from fabdiff.base.errors import UsageError
from fabdiff.base.units import parse_size
from fabdiff.commands.triage.case import Case, Change
from fabdiff.drivers.driver import DrivenTestbed
from fabdiff.model.providers import PROVIDERS, provider_of
from fabdiff.model.run import Setup

_OF_THE_CORE = ("FI_MR_CACHE_", "FI_UNIVERSE_SIZE", "FI_POLL_", "FI_AV_REMOVE_", "FI_SRX_")
# These choose a place, print, or serve a GPU. With RETRY off, rxd would lose messages.
_NO_CURE = re.compile(r"PORT|IFACE|GID_IDX|DEBUG|TRACE|LOG|CUDA|ROCR|GDRCOPY|DMABUF|_RETRY$")
_CHOICES = {"FI_MR_CACHE_MONITOR": ("userfaultfd", "memhooks", "disabled")}
_SWITCHES = {"yes": "1", "true": "1", "on": "1", "no": "0", "false": "0", "off": "0"}
_STEP = 8
_WITH_NO_DEFAULT = (128, 1, 65536)
_OF_MEMORY = (Aspect.MEMORY, Aspect.GROWTH)


def _default(setup: Setup, name: str) -> str | None:
    """Read a number or a switch from a variable's help."""
    found = DEFAULT_IN_HELP.search(setup.parameters.get(name) or "")
    text = found[1].lower().rstrip(".") if found else ""
    with suppress(UsageError):
        return str(parse_size(text))
    return _SWITCHES.get(text)


def _values(kind: str, default: str | None) -> list[str]:
    """The documented default is among a number's, since a provider may use another."""
    if kind == "bool":
        return [value for value in "01" if value != default]
    if kind != "number":
        return []
    if default is None:
        return list(map(str, _WITH_NO_DEFAULT))
    usual = int(default)
    if usual <= 1:
        return [str(1 - usual), str(_WITH_NO_DEFAULT[0])]
    return [str(value) for value in (usual, usual // _STEP, usual * _STEP) if value < 2**31]


def _ranked(
    case: Case, own: Setup, types: Mapping[str, str], other: Setup
) -> Iterator[tuple[tuple[int, ...], str, str]]:
    layers = reversed((case.provider or "").upper().split(";"))
    prefixes = [*(f"FI_{layer}_" for layer in layers), *_OF_THE_CORE]
    for name, kind in types.items():
        places = [place for place, prefix in enumerate(prefixes) if name.startswith(prefix)]
        if not places or _NO_CURE.search(name):
            continue
        default, others = _default(own, name), _default(other, name)
        if others and default != others and kind != "text":
            yield (0, 0, places[0]), name, others
        if name in other.version.env.keys() | own.version.env.keys():
            continue
        # A queue's depth sizes its pools, and a switch that came or went marks a change.
        is_likely = name not in other.parameters and kind == "bool"
        is_likely = "RX_SIZE" in name if case.finding.aspect in _OF_MEMORY else is_likely
        for turn, value in enumerate(_CHOICES.get(name) or _values(kind, default)):
            yield (1 if is_likely else 2, turn, places[0]), name, value


def variables(case: Case, testbed: DrivenTestbed) -> list[Change]:
    """List what the builds themselves declare for the finding's provider and for the core."""
    good, bad = testbed.setup_of(case.good), testbed.setup_of(case.bad)
    of_bad = _ranked(case, bad, testbed.parameter_types(case.bad.name), good)
    ranked = [(*one, False) for one in of_bad]
    if kept := case.kept and case.kept.pinned:
        of_kept = _ranked(case, testbed.setup_of(kept), testbed.parameter_types(kept.name), bad)
        ranked += [(*one, True) for one in of_kept]
    # The user's own variables may be all that sets the two apart.
    for name in sorted((case.bad.env.keys() | case.good.env.keys()) & bad.parameters.keys()):
        value = case.good.env.get(name) or _default(bad, name)
        if value and value != case.bad.env.get(name):
            ranked.append(((-1,), name, value, False))
    in_order = dict.fromkeys(one[1:] for one in sorted(ranked, key=lambda one: one[0]))
    return [Change({name: value}, is_on_kept=on_kept) for name, value, on_kept in in_order]


def providers(case: Case) -> list[Change]:
    """List the others that use the same hardware. A trial shows whether they meet the hints."""
    if not case.provider:
        return []
    own = provider_of(case.provider)
    return [
        Change({"FI_PROVIDER": other.name}, other.name)
        for other in PROVIDERS
        if other.in_surveys
        and other.name != own.name
        and not (other.in_shared_memory or other.is_deprecated)
        if other.core == own.core or not (own.drives_a_nic or other.drives_a_nic)
    ]
