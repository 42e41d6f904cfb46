"""Parsers of the values that only a config can give: tables, and lists of tables."""

import logging

from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose, located
from fabdiff.base.textfiles import NO_BREAK_SPACE
from fabdiff.model.axes import parse_axis
from fabdiff.model.catalogue import Value
from fabdiff.model.cells import Expectation
from fabdiff.model.parsers import parse_command, parse_metric
from fabdiff.model.version import Spec, check_name, parse_env


def _verbatim(value: object) -> str:
    if isinstance(value, list | dict):
        raise UsageError("expected one value, not a list or table.")
    return str(value)


def toml_text(value: object) -> str:
    return _verbatim(value).replace(NO_BREAK_SPACE, " ")


def toml_command(value: object) -> str:
    """A command is never altered, so a space that was pasted into one only gets a warning."""
    if NO_BREAK_SPACE in (command := parse_command(_verbatim(value))):
        logging.getLogger("fabdiff").warning(
            "warning: the command %r has a no-break space, where sh does not split words.", command
        )
    return command


def toml_switch(value: object) -> bool:
    return units.parse_switch(toml_text(value))


def toml_texts(value: object) -> list[str]:
    return [toml_text(item) for item in (value if isinstance(value, list) else [value])]


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, dict) or not value:
        raise UsageError("expected a table, with lines such as name = value under it.")
    return value


def toml_selection(table: object) -> dict[str, list[Value]]:
    entries = _table(table)
    selection = dict(parse_axis(name, toml_texts(values)) for name, values in entries.items())
    if len(selection) < len(entries):
        raise UsageError("an axis is given twice, spelled two ways. Keep one.")
    return selection


def toml_margins(table: object) -> dict[str, float]:
    return {
        parse_metric(name): units.parse_margin(toml_text(margin))
        for name, margin in _table(table).items()
    }


def _spec(table: object) -> Spec:
    """Parse a version, given as a table or as just a source."""
    given = {"source": table} if isinstance(table, str) else _table(table)
    fields = {choose("key", key, Spec.__struct_fields__): value for key, value in given.items()}
    if "source" not in fields:
        raise UsageError('it needs a source, such as source = "conda:1.22.0".')
    env = _table(fields["env"]) if fields.get("env") else {}
    if isinstance(fields.get("api"), float):
        raise UsageError('quote the API, as in api = "1.10"; as a number that would be 1.1.')
    return Spec(
        toml_text(fields["source"]),
        parse_env(f"{name}={toml_text(value)}" for name, value in env.items()),
        toml_text(fields["api"]) if "api" in fields else None,
        units.parse_switch(toml_text(fields.get("own_rdma_core", "off"))),
        toml_command(fields["build"]) if fields.get("build") else None,
    )


def toml_versions(table: object) -> dict[str, Spec]:
    specs = {}
    for name, entry in _table(table).items():
        check_name(name)
        with located(f'"{name}" (quote a name that has dots)' if name.isdigit() else name):
            specs[name] = _spec(entry)
    return specs


def _expectation(table: object) -> Expectation:
    entries = {key.lower(): value for key, value in _table(table).items()}
    if "reason" not in entries:
        raise UsageError('each needs a reason = "...", beside the axes that it matches.')
    reason = toml_text(entries.pop("reason"))
    return Expectation(toml_selection(entries), reason)


def _tables(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def toml_excludes(value: object) -> list[dict[str, list[Value]]]:
    return [toml_selection(table) for table in _tables(value)]


def toml_expectations(value: object) -> list[Expectation]:
    return [_expectation(table) for table in _tables(value)]
