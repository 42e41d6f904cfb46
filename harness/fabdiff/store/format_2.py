"""The migration from format 2, whose runs took their margins and warm-ups from the code.

The figures and rules below are the ones that all such runs had, and may not follow later changes.
"""

from typing import Any

import msgspec

_LEAST_MARGINS = {
    "overall_msgs_per_s": 0.1,
    "overall_cpu_us_per_msg": 0.1,
    "rss_bytes": 0.25,
    "rss_growth_bytes": 1.0,
    "startup_ms": 0.5,
}
_EMULATED_MARGIN = 2.0
_LARGE_LOSS = 0.25
_WARMUP_IN_TURNS = 0.005
_SURVEY_WARMUPS = 0.005, 0.002
_WORST_FIRST = (
    *("worse", "failed", "suspect", "not measured", "open", "bounded"),
    *("better", "not worse", "same", "unsupported"),
)


class _Config(msgspec.Struct):
    margin: float = 0.05
    margins: dict[str, float] = {}
    warmup: float = 0.02
    survey: str | None = None
    exact: bool = False
    given: list[str] = []


class _Metric(msgspec.Struct):
    name: str
    is_count: bool = False


class _Header(msgspec.Struct):
    """The migration reads these parts of run.json, and passes the rest on."""

    emulated: bool
    config: _Config
    metrics: list[_Metric]
    method: dict[str, Any]


def _margin(old: _Header, metric: _Metric) -> float:
    usual = max(old.config.margin, _LEAST_MARGINS.get(metric.name, 0))
    margin = old.config.margins.get(metric.name, usual)
    return max(margin, _EMULATED_MARGIN) if old.emulated and not metric.is_count else margin


def _warmups(old: _Header) -> tuple[float, float]:
    """Give the warm-up of a separate start, and that of a trial in turns."""
    if "warmup" in old.config.given or old.emulated:
        return old.config.warmup, old.config.warmup
    return _SURVEY_WARMUPS if old.config.survey else (old.config.warmup, _WARMUP_IN_TURNS)


def upgrade_header(content: dict[str, Any]) -> dict[str, Any]:
    old = msgspec.convert(content, _Header)
    method = old.method | dict(zip(("warmup", "warmup_in_turns"), _warmups(old), strict=True))
    method["margins"] = {metric.name: _margin(old, metric) for metric in old.metrics}
    if isinstance(survey := method.get("survey"), dict):
        method["survey"] = survey | {"large_loss": 0 if old.config.exact else _LARGE_LOSS}
    return content | {"format": 3, "method": method}


class _Gate(msgspec.Struct):
    verdict: str
    gate: bool
    margin: float
    pairs: int = 0
    low: float | None = None
    high: float | None = None
    more_is_better: bool = False
    emulated: bool = False
    missing: bool = False
    suspect: bool = False
    not_worse: bool = False


class _Cell(msgspec.Struct):
    verdict: str
    metrics: dict[str, _Gate] = {}
    suspect: bool = False
    unsteady: bool = False
    ruled_out: bool = False


def _standing_of_gate(gate: _Gate, cell: _Cell) -> str:
    if gate.missing or (gate.verdict == "inconclusive" and not gate.pairs):
        return "failed" if gate.verdict == "failed" else "not measured"
    if gate.verdict != "inconclusive":
        return gate.verdict
    least, most = 0.0, float("inf")
    if gate.low and gate.high:
        least, most = (
            (1 / gate.high, 1 / gate.low) if gate.more_is_better else (gate.low, gate.high)
        )
    if gate.suspect or least > 1 + gate.margin:
        return "suspect"
    if gate.not_worse or most <= 1 + gate.margin:
        return "not worse"
    return "bounded" if cell.ruled_out or most <= 1 + 2 * gate.margin else "open"


def _with_standings(content: dict[str, Any]) -> dict[str, Any]:
    cell = msgspec.convert(content, _Cell)
    gates = {name: _standing_of_gate(g, cell) for name, g in cell.metrics.items() if g.gate}
    standing = cell.verdict
    if standing in ("better", "inconclusive"):
        doubts = ["suspect"] if cell.suspect or cell.unsteady else []
        standing = min([*gates.values(), *doubts], key=_WORST_FIRST.index, default="not measured")
    if standing == "not measured" and any(cell.metrics[name].pairs for name in gates):
        standing = "partly measured"
    metrics = {
        name: metric | {"standing": gates.get(name), "secondary": name.startswith("overall_")}
        for name, metric in content.get("metrics", {}).items()
    }
    return content | {"standing": standing, "metrics": metrics}


class _Excerpt(msgspec.Struct):
    result: dict[str, Any]


def upgrade_excerpt(content: dict[str, Any]) -> dict[str, Any]:
    """Give standings to a comparison's stored cells, which had a verdict and flags."""
    result = msgspec.convert(content, _Excerpt).result
    for key in ("cells", "steps") if "advice" in result else ():
        cells = msgspec.convert(result.get(key, []), list[dict[str, Any]])
        result[key] = [_with_standings(cell) for cell in cells]
    return content | {"format": 2, "result": result}
