"""Settings that differ between two versions."""

import re
from collections.abc import Iterator

from fabdiff.analysis.explain.case import Case, Clue, Witness

_MOST_LISTED = 6
# The variable of a provider that sets each attribute, without its FI_PROVIDER_ prefix.
_VARIABLES = {
    "info:tx_size": "TX_SIZE",
    "info:rx_size": "RX_SIZE",
    "info:iov_limit": "TX_IOV_LIMIT",
}
DEFAULT_IN_HELP = re.compile(r"\(\s*default:?\s*([^()]*?)\s*\)", re.IGNORECASE)


def _prefixes(case: Case) -> tuple[str, ...]:
    """The outermost provider's comes first."""
    layers = str(case.new.samples.facts.get("info:provider", "")).split(";")
    return tuple(f"FI_{layer.upper()}_" for layer in reversed(layers))


def _listing(heading: str, changes: dict[str, tuple[object, object]]) -> str:
    listed = [f"{name} {new}, was {base}" for name, (base, new) in changes.items()]
    more = f"; and {len(listed) - _MOST_LISTED} more" if listed[_MOST_LISTED:] else ""
    return f"{heading}: {'; '.join(listed[:_MOST_LISTED])}{more}."


def variables(case: Case) -> Iterator[Clue]:
    base, new = case.base.setup.version.env, case.new.setup.version.env
    changes: dict[str, tuple[object, object]] = {
        name: (base.get(name, "unset"), new.get(name, "unset"))
        for name in sorted({*base, *new})
        if base.get(name) != new.get(name)
    }
    if changes:
        yield Clue(0, "environment", _listing("Variables differ", changes))


def attributes(case: Case) -> Iterator[Clue]:
    changes: dict[str, tuple[object, object]] = {}
    advice = ""
    for name in case.base.samples.facts:
        base, new = case.facts(name)
        if (
            name.startswith(("qp:", "info:"))
            and name != "info:api"
            and new is not None
            and base != new
        ):
            changes[name.replace("qp:", "QP ").removeprefix("info:")] = (base, new)
            if name in _VARIABLES:
                advice = advice or case.experiment(_prefixes(case)[0] + _VARIABLES[name], base, new)
    if changes:
        yield Clue(0, "attributes", _listing("Attributes that differ", changes) + advice)


def _documented_defaults(witness: Witness, prefixes: tuple[str, ...]) -> dict[str, str]:
    """As the build's own help gives them, for the variables that were not set."""
    return {
        name: found[1]
        for name, text in witness.setup.parameters.items()
        if name.startswith(prefixes) and name not in witness.setup.version.env
        if (found := DEFAULT_IN_HELP.search(text or ""))
    }


def defaults(case: Case) -> Iterator[Clue]:
    prefixes = (*_prefixes(case), "FI_MR_CACHE_")
    base, new = (_documented_defaults(witness, prefixes) for witness in (case.base, case.new))
    changes: dict[str, tuple[object, object]] = {
        name: (base[name], new[name])
        for name in sorted({*base} & {*new})
        if base[name] != new[name]
    }
    if changes:
        yield Clue(0, "defaults", _listing("Defaults that differ", changes))
