"""The migration from format 1, whose runs did not describe themselves.

format_1.json holds the axes, workloads and metrics that all runs of that format had, and the rules
below are the ones that they were measured by. Neither may follow later changes. A format 1 trial
is a valid format 2 trial as it is, so trials.jsonl is never rewritten.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.base.units import parse_size
from fabdiff.model.catalogue import Catalogue, Value
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Method, describe_metrics, unknown_in
from fabdiff.model.metrics import EVENT_PREFIX, Metric, with_users_own
from fabdiff.model.summary import Summary
from fabdiff.model.trial import Trial

_LAB_LEAST_SECONDS = 0.3
_LABEL_STARTS_WITH = ("workload", "provider", "wait", "size")


class _Tables(msgspec.Struct):
    catalogue: Catalogue
    metrics: list[Metric]


class _Config(msgspec.Struct):
    gates: list[str] = []
    events: list[str] = []
    duration: float | None = None
    counting: bool = True
    alongside: str | None = None
    alongside_better: str = "less"


class _Header(msgspec.Struct):
    """The migration reads these parts of run.json, and passes the rest on."""

    command: list[str]
    emulated: bool
    config: _Config
    cells: list[dict[str, Value]]


@functools.cache
def _tables() -> _Tables:
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_Tables)


def _metrics(events: Iterable[str], alongside_better: str) -> dict[str, Metric]:
    known = {metric.name: metric for metric in _tables().metrics}
    return with_users_own(known, events, alongside_better)


def _gates(cell: Cell, config: _Config, metrics: Mapping[str, Metric]) -> list[str]:
    if config.gates:
        return config.gates
    gates = list(cell.workload.gates)
    if not gates and cell.workload.speed:
        costs = ["cpu_us_per_msg", "syscalls_per_msg", "wakeups_per_msg"] if cell.sleeps else []
        gates = [cell.workload.speed, *costs]
    gates += ["alongside_status"] if config.alongside else []
    return [gate for gate in gates if config.counting or not metrics[gate].counting]


def _given(old: _Header) -> list[str]:
    """List the settings that were given, which still matters only for --factor."""
    return ["factor"] if any(word.startswith("--factor") for word in old.command) else []


def upgrade_header(content: dict[str, Any]) -> dict[str, Any]:
    old, catalogue = msgspec.convert(content, _Header), _tables().catalogue
    metrics = _metrics(old.config.events, old.config.alongside_better)
    unknown = [gate for gate in old.config.gates if gate not in metrics]
    if unknown := [*unknown, *unknown_in(old.cells, catalogue)]:
        raise UsageError(
            f"this fabdiff does not know {unknown[0]}. Use the fabdiff that made the run."
        )

    cells = [Cell(values, catalogue) for values in old.cells]
    least_seconds = _LAB_LEAST_SECONDS if old.emulated else 0
    method = Method(
        driver="native",
        windows={
            c.id: old.config.duration or max(c.workload.seconds, least_seconds) for c in cells
        },
        gates={cell.id: _gates(cell, old.config, metrics) for cell in cells},
    )
    added = {
        "format": 2,
        "config": content["config"] | {"given": _given(old)},
        "method": method,
        "catalogue": catalogue.part({cell.workload.name for cell in cells}),
        "metrics": describe_metrics(metrics, cells, method),
    }
    return {"benchmarks": [None], **content, **msgspec.to_builtins(added)}


def was_misjudged_as_transient(trial: Trial) -> bool:
    """Before failures had kinds, a lost payload or a failed operation was stored as transient."""
    words = ("never arrived", "an operation failed")
    return not trial.failure and any(word in (trial.reason or "") for word in words)


@functools.lru_cache(maxsize=2**14)
def _id_of(label: str) -> str:
    """Turn a label into its cell's id. A label that cannot be parsed is its own id."""
    catalogue, words = _tables().catalogue, label.split(", ")
    texts = dict(zip(_LABEL_STARTS_WITH, words, strict=False))
    texts |= dict(word.partition("=")[::2] for word in words[len(_LABEL_STARTS_WITH) :])
    try:
        values: dict[str, Value] = {
            name: parse_size(text)
            if isinstance(catalogue.axis_by_name[name].default, int)
            else text
            for name, text in texts.items()
        }
        # A label left out every default, the endpoint's too.
        return Cell({"endpoint": "msg"} | values, catalogue).id
    except (KeyError, UsageError):
        return label


def upgrade_summary(summary: Summary, alongside_better: Callable[[], str]) -> Summary:
    """Key the cells by their ids, where format 1 had labels, and describe the gates."""
    gates = dict.fromkeys(name for figures in summary.cells.values() for name in figures)
    events = [name.removeprefix(EVENT_PREFIX) for name in gates if name.startswith(EVENT_PREFIX)]
    metrics = _metrics(events, alongside_better() if "alongside_value" in gates else "less")
    return msgspec.structs.replace(
        summary,
        format=2,
        method={"turns": "off"},
        cells={_id_of(label): figures for label, figures in summary.cells.items()},
        labels={_id_of(label): label for label in summary.cells},
        metrics=[metrics.get(name) or Metric(name, "") for name in gates],
    )
