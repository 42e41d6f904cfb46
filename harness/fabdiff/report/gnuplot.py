"""Drawing a chart: its data and a script that redraws it are written, and gnuplot is run."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fabdiff import paths
from fabdiff.commands import output_of
from fabdiff.errors import UsageError
from fabdiff.units import plural

MAX_CHARTS = 200
IMAGE_FORMATS = ("png", "svg")
Variable = str | int | float | Sequence[str] | Sequence[int]


@dataclass(frozen=True)
class Chart:
    name: str
    script: str  # a file in plots/
    variables: dict[str, Variable]  # what that script expects to be set
    blocks: list[tuple[str, list[Sequence[float]]]]  # gnuplot's data sets: a comment, and rows
    formats: tuple[str, ...] = IMAGE_FORMATS


def quote(text: str) -> str:
    """In single quotes, gnuplot expands no backticks, escapes or macros."""
    line = "".join(c if c.isprintable() else " " for c in text)
    return "'" + line.replace("'", "''") + "'"


def _assignment(name: str, value: Variable) -> str:
    if isinstance(value, str):
        return f"{name} = {quote(value)}"
    if isinstance(value, int | float):
        return f"{name} = {value}"
    items = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in value)
    return f"array {name}[{len(value)}] = [{items}]"


def _template(name: str, own: Path | None) -> str:
    path = own / name if own and (own / name).is_file() else paths.bundled("plots") / name
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _write_sources(chart: Chart, directory: Path, own_plots: Path | None) -> None:
    blocks = [
        "\n".join([f"# {quote(comment)}", *(" ".join(f"{x:.6g}" for x in row) for row in rows)])
        for comment, rows in chart.blocks
    ]
    (directory / f"{chart.name}.dat").write_text("\n\n\n".join(blocks) + "\n", encoding="utf-8")
    script = [
        f"# To redraw, in this directory: gnuplot -e \"format='svg'\" {chart.name}.gp",
        *(_assignment(k, v) for k, v in ({"name": chart.name} | chart.variables).items()),
        "",
        _template("common.gp", own_plots),
        _template(chart.script, own_plots),
    ]
    (directory / f"{chart.name}.gp").write_text("\n".join(script), encoding="utf-8")


def _draw(charts: list[Chart], directory: Path) -> None:
    """All in one gnuplot, since starting it takes longer than an SVG does."""
    script = "".join(
        f"reset session\nformat = '{image_format}'; load '{chart.name}.gp'; unset output\n"
        for chart in charts
        for image_format in chart.formats
    )
    output_of(
        ["gnuplot"],
        problem=f"gnuplot cannot draw in {directory}",
        fix="It needs gnuplot 5.2 or later, with the cairo terminals.",
        cwd=directory,
        stdin=script,
    )


def draw_all(charts: list[Chart], directory: Path, own_plots: Path | None = None) -> str:
    """Draw what can be drawn, and say what happened. The results stand either way."""
    if not charts:
        return "No charts: there is nothing to draw."
    left_out = f" {len(charts) - MAX_CHARTS} more were left out." if charts[MAX_CHARTS:] else ""
    charts = charts[:MAX_CHARTS]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for chart in charts:
            _write_sources(chart, directory, own_plots)
        if not shutil.which("gnuplot"):
            return f"No charts: gnuplot is not installed. Their scripts are in {directory}."
        _draw(charts, directory)
    except (OSError, UsageError) as error:
        return f"No charts: {error}"
    return f"{plural(len(charts), 'chart')} in {directory}.{left_out}"
