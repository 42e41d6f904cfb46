"""Settings that differ between two versions."""

import re
from collections.abc import Iterator
from contextlib import suppress

from fabdiff.analysis.explain.cell_data import CellData, Reason
from fabdiff.base.errors import UsageError
from fabdiff.base.units import parse_size
from fabdiff.model.run import Setup

_MOST_LISTED = 6
_MOST_NAMED = 2
# The variable of a provider that sets each attribute, without its FI_PROVIDER_ prefix.
_VARIABLES = {
    "info:tx_size": "TX_SIZE",
    "info:rx_size": "RX_SIZE",
    "info:iov_limit": "TX_IOV_LIMIT",
}
DEFAULT_IN_HELP = re.compile(r"\(\s*default:?\s*([^()]*?)\s*\)", re.IGNORECASE)


def _prefixes(data: CellData) -> tuple[str, ...]:
    """Return the prefixes of the providers' variables, the outermost provider's first."""
    layers = str(data.new.samples.facts.get("info:provider", "")).split(";")
    return tuple(f"FI_{layer.upper()}_" for layer in reversed(layers))


def _listing(heading: str, changes: dict[str, tuple[object, object]]) -> str:
    listed = [f"{name} {new}, was {base}" for name, (base, new) in changes.items()]
    more = f"; and {len(listed) - _MOST_LISTED} more" if listed[_MOST_LISTED:] else ""
    return f"{heading}: {'; '.join(listed[:_MOST_LISTED])}{more}."


def _on(role: str) -> str:
    return f" on the {role}" if role else ""


def variables(data: CellData) -> Iterator[Reason]:
    changes: dict[str, tuple[object, object]] = {}
    named, is_one_library = [], True
    for role, setups in data.setups().items():
        base, new = (setup.version for setup in setups)
        is_one_library &= (base.sha256, base.plugins, base.api) == (
            new.sha256,
            new.plugins,
            new.api,
        )
        for name in sorted({*base.env, *new.env}):
            if base.env.get(name) != new.env.get(name):
                changes[name + _on(role)] = base.env.get(name, "unset"), new.env.get(name, "unset")
                setting = f"{name}={new.env[name]}" if name in new.env else f"{name} unset"
                named.append(setting + _on(role))
    if changes:
        # Where the library is the same, nothing else can be the cause.
        brief = ", ".join(named) if is_one_library and len(named) <= _MOST_NAMED else ""
        yield Reason(0, "environment", _listing("Variables differ", changes), brief)


def attributes(data: CellData) -> Iterator[Reason]:
    changes: dict[str, tuple[object, object]] = {}
    advice = ""
    for name in data.base.samples.facts:
        base, new = data.facts(name)
        if (
            name.startswith(("qp:", "info:"))
            and name != "info:api"
            and new is not None
            and base != new
        ):
            changes[name.replace("qp:", "QP ").removeprefix("info:")] = (base, new)
            if name in _VARIABLES:
                advice = advice or data.experiment(_prefixes(data)[0] + _VARIABLES[name], base, new)
    if changes:
        yield Reason(0, "attributes", _listing("Attributes that differ", changes) + advice)


def _documented_defaults(setup: Setup, prefixes: tuple[str, ...]) -> dict[str, str]:
    """Return the default in the build's own help for each variable that was not set."""
    return {
        name: found[1] or "empty"
        for name, text in setup.parameters.items()
        if name.startswith(prefixes) and name not in setup.version.env
        if (found := DEFAULT_IN_HELP.search(text or ""))
    }


def _as_a_size(text: str) -> int | str:
    """One release's help may say 16 KB where another's says 16384."""
    with suppress(UsageError):
        return parse_size(text)
    return text


def defaults(data: CellData) -> Iterator[Reason]:
    prefixes = (*_prefixes(data), "FI_MR_CACHE_")
    changes: dict[str, tuple[object, object]] = {}
    for role, setups in data.setups().items():
        base, new = (_documented_defaults(setup, prefixes) for setup in setups)
        for name in sorted({*base} & {*new}):
            if _as_a_size(base[name]) != _as_a_size(new[name]):
                changes[name + _on(role)] = base[name], new[name]
    if changes:
        yield Reason(0, "defaults", _listing("Defaults that differ", changes))
