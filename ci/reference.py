"""Print the generated reference as JSON, by path. ci/generate writes the files."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import typer

from fabdiff.analysis.metrics.formulas import parse_formula
from fabdiff.analysis.result import Result
from fabdiff.base.units import format_exact_time
from fabdiff.cli.app import app
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.doctor.result import Diagnosis
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.commands.nightly.accepted import Accepted
from fabdiff.commands.nightly.pruning import Pruned
from fabdiff.commands.nightly.result import NightResult
from fabdiff.commands.triage.result import TriageResult
from fabdiff.model.axes import choices_of
from fabdiff.model.catalogue import AXES, CATALOGUE, WAITS, WORKLOADS, Axis, Workload
from fabdiff.model.flags import default_of, flag_of, flags_of
from fabdiff.model.metrics import EXACT_METRICS, METRICS, Metric
from fabdiff.model.settings import CONCERNS, SETTINGS, Setting, declared_in

NOTICE = "`ci/generate` writes this page from the sources."
# What each command prints with --json. A survey prints a comparison.
RESULTS = {
    "compare": Result,
    "hunt": HuntResult,
    "bisect": BisectResult,
    "history": HistoryResult,
    "nightly": NightResult,
    "triage": TriageResult,
    "accept": Accepted,
    "prune": Pruned,
    "doctor": Diagnosis,
}


def table(heading: str, rows: Iterable[Iterable[str]]) -> str:
    names = heading.split(", ")
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(
        f"| {' | '.join(text.replace('|', chr(92) + '|') for text in line)} |" for line in lines
    )


def page(title: str, *parts: str) -> str:
    return "\n\n".join([f"# {title}", NOTICE, *parts]) + "\n"


def code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def capitalised(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def workload_row(workload: Workload) -> list[str]:
    return [
        code([workload.name]),
        workload.summary,
        code([*workload.uses, *(axis.name for axis in workload.axes)]),
        code([workload.speed]) if workload.speed else "none",
        format_exact_time(workload.seconds),
        "yes" if workload.takes_turns else "no",
        code(workload.gates) or "the usual",
    ]


def axis_row(axis: Axis) -> list[str]:
    values = code(choices_of(axis)) if axis.choices else ""
    if axis.kind in ("count", "bytes"):
        values = f"{axis.min:,} to {axis.max:,}"
    owners = [one.name for one in WORKLOADS.values() if axis in one.axes or axis.name in one.uses]
    owners += [wait.name for wait in CATALOGUE.waits if axis in wait.axes]
    return [
        code([f"--{axis.name}" if axis.has_flag else axis.name]),
        code([axis.default]),
        values or ("up to 1 s" if axis.kind == "time" else "a name"),
        code(owners) or "all",
        capitalised(axis.help),
    ]


def cells() -> str:
    waits = ([code([w.name]), w.summary, "yes" if w.sleeps else "no"] for w in WAITS.values())
    return page(
        "Tables of workloads, waits and axes",
        "## Workloads",
        "[Workloads and waits](workloads.md) explains the traffic and the usual gates. The window "
        "is the timed part of a separate start; [turns](../internals/turns.md) have a shorter one.",
        table(
            "Workload, Traffic, Further axes, Speed, Window, Turns, Gates",
            map(workload_row, WORKLOADS.values()),
        ),
        "## Waits",
        table("Wait, After an empty read, Sleeps until there is work", waits),
        "## Axes",
        "Any axis can be given as `--set NAME=LIST`, or under `[axes]` in a config. "
        "Those that are written with dashes here have a flag too.",
        table("Axis, Default, Values, For, Meaning", map(axis_row, AXES.values())),
    )


def metric_rows(metric: Metric) -> Iterable[list[str]]:
    own = [one for w in WORKLOADS.values() for one in w.metrics if one.name == metric.name]
    for formula in metric.formulas:
        parse_formula(formula.text)
    helps = [(f.workload, one.help) for f, one in zip(metric.formulas, own, strict=True)]
    for workload, text in helps or [("", metric.help)]:
        yield [
            code([metric.name]),
            metric.unit,
            metric.direction,
            metric.kind,
            code([workload]) if workload else "programs" if metric.of_programs else "all",
            ("Modelled: " + text + "." if metric.modelled else capitalised(text)),
        ]


def metrics() -> str:
    every = (*METRICS.values(), *EXACT_METRICS.values())
    rows = (row for metric in every for row in metric_rows(metric))
    return page(
        "Metrics",
        "Any of these can be a `--gate`. Each `--event NAME` adds the metric `event:NAME`. "
        "A run with [`--exact`](../internals/exact-counts.md) has the exact ones.",
        table("Metric, Unit, Better, Trials, Workload, Meaning", rows),
    )


def setting_row(name: str, setting: Setting) -> list[str]:
    return [
        code([name]) if setting.is_in_configs else "",
        code([f"{flag_of(name)} {setting.metavar}".strip()]) if setting.parse else "",
        default_of(name),
        setting.help + " A resumed run may change it." * setting.resumable,
    ]


def settings() -> str:
    parts = ["A flag overrides the config. [Commands](commands.md) says which flags each has."]
    for concern in CONCERNS:
        offered = {n: s for n, s in declared_in(concern).items() if s.parse or s.is_in_configs}
        parts += [
            f"## {concern.__name__.removesuffix('Settings')} settings",
            concern.__doc__ or "",
            table(
                "Config key, Flag, Default, Meaning", map(setting_row, offered, offered.values())
            ),
        ]
    return page("Settings", *parts)


def commands_below(command: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Typer's releases differ in the classes of commands and parameters, so those are untyped."""
    if not hasattr(command, "commands"):
        yield " ".join(path), command
    for name, child in sorted(getattr(command, "commands", {}).items()):
        yield from commands_below(child, (*path, name))


def parameter_row(parameter: Any) -> tuple[str, str]:
    """Use only what the source declares, since Typer's own rendering changes between releases."""
    if parameter.param_type_name == "argument":
        typed = parameter.metavar or parameter.name.upper()
    else:
        typed = f"{parameter.opts[0]} {parameter.metavar or ''}".strip()
    spellings = [typed, *parameter.secondary_opts]
    text = re.sub(r"\[default: (.*)\]", r"Default: \1.", " ".join(parameter.help.split()))
    if isinstance(parameter.default, str):
        text += f" Default: {parameter.default}."
    return code(spellings), "Required. " * parameter.required + text


def settings_of(name: str) -> str:
    """Name the settings that a command takes, or those that it lacks where that is shorter."""
    own = flags_of(name)
    lacking = [flag_of(key) for key, one in SETTINGS.items() if one.parse and key not in own]
    if len(own) < len(lacking):
        return f"Of the axes and settings, it takes {code(['--provider', *map(flag_of, own)])}."
    return (
        "It takes a [`--config`](configs.md), the [axes](cells.md#axes), "
        f"and all [settings](settings.md){f' but {code(lacking)}' * bool(lacking)}."
    )


def own_rows(name: str, command: Any) -> list[tuple[str, str]]:
    axes = (axis.name for axis in AXES.values() if axis.has_flag)
    settings = {"config", "set", *axes, *flags_of(name)} if flags_of(name) else set()
    return [parameter_row(one) for one in command.params if one.name not in settings]


def commands() -> str:
    heading = "Argument or option, Meaning"
    every = dict(commands_below(typer.main.get_command(app)))
    uses = Counter(row for name, command in every.items() for row in own_rows(name, command))
    common = [row for row, count in uses.items() if count > 1 and row[0].startswith("`--")]
    parts = ["## Common options", table(heading, common)]
    for name, command in every.items():
        rows = own_rows(name, command)
        own = [row for row in rows if row not in common]
        shared = ", ".join(row[0] for row in rows if row in common)
        parts += [
            f"## {name}",
            " ".join(command.help.strip().partition("\n\n")[0].split()),
            table(heading, own) if own else "",
            shared and f"Common options: {shared}.",
            settings_of(name) if flags_of(name) else "",
        ]
    return page("Commands", *filter(None, parts))


def short_name(reference: str) -> str:
    """msgspec names a struct by its module where two share a name. Keep only the telling part."""
    return re.sub(r"fabdiff\.(?:\w+\.)*?([a-z]+)(?:[._]result)?\.(?=[A-Z])", r"\1.", reference)


def shape_of(node: Any) -> Any:
    """Keep only a schema's structure. The rest varies with the releases of msgspec and Python."""
    if "anyOf" in node:
        choices = sorted(map(shape_of, node["anyOf"]), key=json.dumps)
        if not all("type" in one for one in choices):
            return {"anyOf": choices}
        merged = {key: value for one in choices for key, value in one.items()}
        return merged | {"type": [one["type"] for one in choices]}
    if "$ref" in node:
        return {"$ref": short_name(node["$ref"])}
    if "enum" in node:
        return {"enum": sorted(node["enum"])}
    shape = {"type": node["type"]} if "type" in node else {}
    shape |= {
        key: shape_of(node[key]) for key in ("items", "additionalProperties") if node.get(key)
    }
    if "prefixItems" in node:
        shape["prefixItems"] = [shape_of(item) for item in node["prefixItems"]]
    if "properties" in node:
        shape["required"] = node.get("required", [])
        shape["properties"] = {name: shape_of(one) for name, one in node["properties"].items()}
    return shape


def definition(name: str, shape: dict[str, Any]) -> str:
    """Give each field a line, so that a new one is one line of a diff."""
    compact = json.JSONEncoder(separators=(",", ":")).encode
    text = compact({key: value for key, value in shape.items() if key != "properties"})
    if "properties" in shape:
        fields = (f"\n  {compact(key)}:{compact(one)}" for key, one in shape["properties"].items())
        text = f'{text[:-1]},"properties":{{{",".join(fields)}}}}}'
    return f"{compact(name)}:{text}"


def schema() -> str:
    roots, structs = msgspec.json.schema_components(RESULTS.values())
    named = dict(zip(RESULTS, roots, strict=True))
    named |= {short_name(name): structs[name] for name in sorted(structs, key=short_name)}
    definitions = ",\n".join(definition(name, shape_of(one)) for name, one in named.items())
    opening = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "What fabdiff prints with --json. ci/generate writes this file from the sources.",
        "anyOf": [{"$ref": f"#/$defs/{command}"} for command in RESULTS],
    }
    return f'{json.dumps(opening)[:-1]},\n"$defs":{{\n{definitions}\n}}}}\n'


if __name__ == "__main__":
    files = {f"{make.__name__}.md": make() for make in (cells, metrics, settings, commands)}
    files["schema.json"] = schema()
    print(json.dumps({f"docs/reference/{name}": text for name, text in files.items()}))
