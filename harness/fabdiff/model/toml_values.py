"""Parsers of the values that only a config can give: tables, and lists of tables."""

from fabdiff.base import units
from fabdiff.base.errors import UsageError, choose, located
from fabdiff.model.axes import parse_axis
from fabdiff.model.catalogue import Value
from fabdiff.model.cells import Expectation
from fabdiff.model.parsers import parse_command, parse_metric
from fabdiff.model.program import (
    Program,
    parameter_of,
    parse_format,
    parse_metrics,
    parse_pattern,
    parse_program_name,
)
from fabdiff.model.version import Spec, check_name, parse_env


def toml_text(value: object) -> str:
    if isinstance(value, list | dict):
        raise UsageError("expected one value, not a list or table.")
    return str(value)


def toml_command(value: object) -> str:
    return parse_command(toml_text(value))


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


def _program(table: object) -> Program:
    given = {"run": table} if isinstance(table, str) else _table(table)
    fields = {choose("key", key, Program.__struct_fields__): value for key, value in given.items()}
    if "run" not in fields:
        raise UsageError('it needs a command, such as run = "mpirun -n 2 ./my-app".')
    parameters = _table(fields["parameters"]) if fields.get("parameters") else {}
    patterns = fields.get("metrics", [])
    return Program(
        run=toml_command(fields["run"]),
        server=toml_command(fields["server"]) if "server" in fields else None,
        ready=parse_pattern(toml_text(fields["ready"])).pattern if "ready" in fields else None,
        parse=parse_format(toml_text(fields["parse"])) if "parse" in fields else None,
        metrics=parse_metrics(map(toml_text, _tables(patterns))),
        parameters=dict(parameter_of(name, toml_texts(v)) for name, v in parameters.items()),
        sizes=[units.parse_size(text) for text in toml_texts(fields.get("sizes", []))],
        tests=toml_texts(fields.get("tests", [])),
    )


def toml_programs(table: object) -> dict[str, Program]:
    programs = {}
    for name, entry in _table(table).items():
        with located(name):
            programs[parse_program_name(name)] = _program(entry)
    return programs


def of_a_program(name: object, entries: dict[str, object]) -> dict[str, list[Value]]:
    """Select a program's cells, by its parameters and by the test and size of a row."""
    selection: dict[str, list[Value]] = {key: [*toml_texts(v)] for key, v in entries.items()}
    for key in {"size", "bytes"} & selection.keys():
        selection[key] += [units.parse_size(str(text)) for text in selection[key]]
    return selection | {"workload": [*toml_texts(name)]}


def _expectation(table: object) -> Expectation:
    entries = {key.lower(): value for key, value in _table(table).items()}
    if "reason" not in entries:
        raise UsageError('each needs a reason = "...", beside the axes that it matches.')
    reason = toml_text(entries.pop("reason"))
    if program := entries.pop("program", None):
        return Expectation(of_a_program(program, entries), reason)
    return Expectation(toml_selection(entries), reason)


def _tables(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def toml_excludes(value: object) -> list[dict[str, list[Value]]]:
    return [toml_selection(table) for table in _tables(value)]


def toml_expectations(value: object) -> list[Expectation]:
    return [_expectation(table) for table in _tables(value)]
