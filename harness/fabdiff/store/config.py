"""Reading a TOML matrix."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fabdiff.base import paths, units
from fabdiff.base.errors import UsageError, choose, located
from fabdiff.base.textfiles import NO_BREAK_SPACE, parse_toml, read_text
from fabdiff.model.axes import AXES, Value, parse_axis
from fabdiff.model.parsers import SCALARS, parse_command, parse_events, parse_gates, parse_metric
from fabdiff.model.settings import Expectation, Settings
from fabdiff.versions.registry import Spec, check_name, parse_env

_QUOTING_FIX = 'Words and units need straight quotes: size = ["64k"].'


def _verbatim(value: object) -> str:
    if isinstance(value, list | dict):
        raise UsageError("expected one value, not a list or table.")
    return str(value)


def _text(value: object) -> str:
    return _verbatim(value).replace(NO_BREAK_SPACE, " ")


def _command(value: object) -> str:
    """A command is never altered, so a space that was pasted into one only gets a warning."""
    if NO_BREAK_SPACE in (command := parse_command(_verbatim(value))):
        logging.getLogger("fabdiff").warning(
            "warning: the command %r has a no-break space, where sh does not split words.", command
        )
    return command


def _texts(value: object) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, dict) or not value:
        raise UsageError("expected a table, with lines such as name = value under it.")
    return value


def _selection(table: object) -> dict[str, list[Value]]:
    entries = _table(table)
    selection = dict(parse_axis(name, _texts(values)) for name, values in entries.items())
    if len(selection) < len(entries):
        raise UsageError("an axis is given twice, spelled two ways. Keep one.")
    return selection


def _margins(table: object) -> dict[str, float]:
    return {
        parse_metric(name): units.parse_margin(_text(margin))
        for name, margin in _table(table).items()
    }


def _spec(table: object) -> Spec:
    """A table, or just a source."""
    given = {"source": table} if isinstance(table, str) else _table(table)
    fields = {choose("key", key, Spec.__struct_fields__): value for key, value in given.items()}
    if "source" not in fields:
        raise UsageError('it needs a source, such as source = "conda:1.22.0".')
    env = _table(fields["env"]) if fields.get("env") else {}
    if isinstance(fields.get("api"), float):
        raise UsageError('quote the API, as in api = "1.10"; as a number that would be 1.1.')
    return Spec(
        _text(fields["source"]),
        parse_env(f"{name}={_text(value)}" for name, value in env.items()),
        _text(fields["api"]) if "api" in fields else None,
        units.parse_switch(_text(fields.get("own_rdma_core", "off"))),
        _command(fields["build"]) if fields.get("build") else None,
    )


def _versions(table: object) -> dict[str, Spec]:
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
    reason = _text(entries.pop("reason"))
    return Expectation(_selection(entries), reason)


def _each(parse: Callable[[object], object]) -> Callable[[object], object]:
    return lambda value: [parse(table) for table in (value if isinstance(value, list) else [value])]


_STRUCTURED: dict[str, Callable[[object], object]] = {
    "alongside": _command,
    "axes": _selection,
    "exclude": _each(_selection),
    "expect": _each(_expectation),
    "gates": lambda value: parse_gates(_texts(value)),
    "events": lambda value: parse_events(_texts(value)),
    "margins": _margins,
    "versions": _versions,
}


def _field(name: str, value: object) -> object:
    return _STRUCTURED[name](value) if name in _STRUCTURED else SCALARS[name](_text(value))


def find_config(name: str) -> Path:
    """A path, or the name of a config that comes with fabdiff."""
    bundled = {path.stem: path for path in sorted(paths.bundled("configs").glob("*.toml"))}
    stem = name.lower().removeprefix("configs/").removesuffix(".toml")
    if stem in bundled and not Path(name).is_file():
        return bundled[stem]
    if not Path(name).exists():
        raise UsageError(
            f"{name}: No such file, and no such bundled config. Those are: {', '.join(bundled)}."
        )
    return Path(name)


def read_config(path: Path) -> dict[str, Any]:
    """The fields of Settings that the config gives."""
    fields: dict[str, Any] = {}
    with located(path):
        for key, value in parse_toml(read_text(path), _QUOTING_FIX).items():
            if key.lower() in AXES:
                raise UsageError(f'"{key}" is an axis. Move it under [axes].')
            name = choose("key", key, _STRUCTURED | SCALARS)
            if name in fields:
                raise UsageError(f"{name} is given twice, spelled two ways. Keep one.")
            with located(name):
                fields[name] = _field(name, value)
    return fields | ({"config_file": str(path)} if "versions" in fields else {})


def load_config(path: Path) -> Settings:
    return Settings(**read_config(path))
