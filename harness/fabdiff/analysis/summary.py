"""The few figures of a run that a history needs, kept beside it so that trials are read once."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.metrics import METRICS
from fabdiff.analysis.metrics.metric import Metric
from fabdiff.analysis.result import Result
from fabdiff.analysis.samples import read_run
from fabdiff.base.paths import write_atomically
from fabdiff.model.run import Header, Setup
from fabdiff.store.directory import SUMMARY_FILE, TRIALS_FILE, holds_run, read_header

FILE = SUMMARY_FILE
FORMAT = 1


_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Figure(msgspec.Struct, array_like=True, gc=False):
    base: _Positive
    ratio: _Positive  # with both sides raised to the metric's floor
    margin: Annotated[float, msgspec.Meta(ge=0)]
    raw: float | None = None  # if the run had a floor


class Summary(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    trials_bytes: int  # it is stale if the trials have grown since
    created: str
    emulated: bool
    baseline: str  # the base's identity; ratios compare only among runs that share it
    version: str
    machine: dict[str, str]
    cells: dict[str, dict[str, Figure]]  # by label, and then by gate
    more_is_better: list[str] | None = None  # those gates; null if an older fabdiff wrote it


def _identity(setup: Setup) -> str:
    version = setup.version
    settings = [f"{key}={value}" for key, value in sorted(version.env.items())]
    settings += [f"API {version.api}"] if version.api else []
    return " ".join([version.release, f"({(version.origin or version.sha256)[:12]})", *settings])


def _machine(header: Header) -> Iterator[tuple[str, str | None]]:
    for host in header.all_hosts():
        yield from {
            "nodes": host.name,
            "kernel": host.kernel,
            "CPU": host.cpu,
            "governor": host.governor,
        }.items()
        for nic in host.peer_nics.values():
            yield from {
                "firmware": nic.firmware,
                "link rate": nic.rate,
                "MTU": str(nic.mtu or ""),
            }.items()
    setup = header.versions[header.sides[0].client]
    yield "rdma-core", setup.libibverbs and Path(setup.libibverbs).name
    yield "compiler", setup.compiler


def _rising_gates(metrics: dict[str, Metric], cells: dict[str, dict[str, Figure]]) -> list[str]:
    gates = {name for figures in cells.values() for name in figures}
    return sorted(name for name in gates if name in metrics and metrics[name].more_is_better)


def _with_directions(run: Path, summary: Summary) -> Summary:
    """Only the user's own check has a direction that the run, and not fabdiff, decides."""
    if summary.more_is_better is None:
        has_check = any("alongside_value" in figures for figures in summary.cells.values())
        metrics = read_header(run).config.metrics() if has_check and holds_run(run) else METRICS
        summary.more_is_better = _rising_gates(metrics, summary.cells)
    return summary


def summarise(header: Header, result: Result, trials_bytes: int) -> Summary:
    """Of the second version against the first."""
    metrics, new = header.config.metrics(), header.sides[1]
    cells: dict[str, dict[str, Figure]] = {}
    for cell in (cell for cell in result.cells if cell.new == new.label):
        for name, gate in cell.gates().items():
            if gate.base is not None and gate.new is not None:
                base, value = (max(one, metrics[name].floor) for one in (gate.base, gate.new))
                is_floored = (base, value) != (gate.base, gate.new)
                ratio = value / base if is_floored or not gate.ratio else gate.ratio
                over = cell.floor.metrics.get(name) if cell.floor else None
                raw = max(over.raw, metrics[name].floor) if over else None
                cells.setdefault(cell.label, {})[name] = Figure(base, ratio, gate.margin, raw)
    facts: dict[str, set[str]] = {}
    for name, fact in _machine(header):
        facts.setdefault(name, set()).update([fact] if fact else [])
    return Summary(
        trials_bytes=trials_bytes,
        created=header.created,
        emulated=header.emulated,
        baseline=_identity(header.versions[header.sides[0].client]),
        version=_identity(header.versions[new.client]),
        machine={name: ", ".join(sorted(values)) for name, values in facts.items() if values},
        cells=cells,
        more_is_better=_rising_gates(metrics, cells),
    )


def _trials_bytes(run: Path) -> int:
    return (run / TRIALS_FILE).stat().st_size if (run / TRIALS_FILE).exists() else 0


def save(run: Path, header: Header, result: Result) -> Summary:
    summary = summarise(header, result, _trials_bytes(run))
    with suppress(OSError):  # On a read-only archive it is just worked out again.
        write_atomically(run / FILE, msgspec.json.encode(summary))
    return summary


def load(run: Path) -> Summary | None:
    """None for a hunt."""
    with suppress(OSError, ValueError):
        content = (run / FILE).read_bytes() if (run / FILE).is_file() else b""
        summary = msgspec.json.decode(content, type=Summary)
        if summary.format == FORMAT and _trials_bytes(run) in (summary.trials_bytes, 0):
            return _with_directions(run, summary)
    header = read_header(run)
    if header.mode != "compare":
        return None
    return save(run, header, judge_run(read_run(run, header)))
