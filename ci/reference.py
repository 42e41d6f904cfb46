"""Print the reference pages as JSON, by path. ci/generate writes them."""

import json
from collections.abc import Iterable

from fabdiff.analysis.metrics.formulas import parse_formula
from fabdiff.base.units import format_exact_time
from fabdiff.model.axes import choices_of
from fabdiff.model.catalogue import AXES, CATALOGUE, WAITS, WORKLOADS, Axis, Workload
from fabdiff.model.flags import default_of, flag_of
from fabdiff.model.metrics import EXACT_METRICS, METRICS, Metric
from fabdiff.model.settings import CONCERNS, Setting, declared_in

NOTICE = "`ci/generate` writes this page from the sources."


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
        "Workloads, waits and axes",
        "## Workloads",
        "[Measuring](../measuring.md) explains the traffic and the usual gates. "
        "The window is that of a separate start; [turns](../turns.md) have a shorter one.",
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
        "A run with [`--exact`](../exact.md) has the exact ones, and no others.",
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
    parts = ["A flag overrides the config. A command's `--help` says which flags it has."]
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


if __name__ == "__main__":
    print(
        json.dumps(
            {f"docs/reference/{make.__name__}.md": make() for make in (cells, metrics, settings)}
        )
    )
