"""Drawing a chart: its data and a script that redraws it are written, and gnuplot is run."""

import dataclasses
import itertools
import os
import shutil
import tempfile
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.base.text import plural

MAX_CHARTS = 200
IMAGE_FORMATS = ("png", "svg", "pdf")
DEFAULT_FORMATS = ("png", "svg")
TEXT = "txt"
# How many letters fit on a line of each title, at the sizes in plots/common.gp.
_WRAPPED = {"heading": 98, "caption": 150}

Variable = str | int | float | Sequence[str] | Sequence[float]
Block = tuple[str, Sequence[Sequence[float]]]  # one of gnuplot's data sets: a comment, and rows


@dataclasses.dataclass(frozen=True)
class Chart:
    name: str  # begins with its kind and a hyphen
    script: str  # a file in plots/
    variables: dict[str, Variable]  # what that script expects to be set
    blocks: list[Block]
    formats: Sequence[str] = DEFAULT_FORMATS
    about: Sequence[str] = ()  # the keys of the report's entries that it shows; none for all
    brief: "Chart | None" = None  # a shorter form, for a mail

    @property
    def kind(self) -> str:
        return self.name.partition("-")[0]

    @property
    def heading(self) -> str:
        return str(self.variables["heading"])


def quote(text: str) -> str:
    """In single quotes, gnuplot expands no backticks, escapes or macros."""
    line = "".join(c if c.isprintable() else " " for c in text)
    return "'" + line.replace("'", "''") + "'"


def _assignment(name: str, value: Variable) -> str:
    if isinstance(value, int | float):
        return f"{name} = {value:.9g}"
    if not isinstance(value, str):
        items = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in value)
        return f"array {name}[{len(value)}] = [{items}]"
    if name not in _WRAPPED:
        return f"{name} = {quote(value)}"
    lines = textwrap.wrap(value, _WRAPPED[name], break_on_hyphens=False, max_lines=6) or [""]
    joined = ' . "\\n" . '.join(map(quote, lines))
    return f"{name} = {joined}\n{name}_lines = {len(lines)}"


def _template(name: str, own: Path | None) -> str:
    path = own / name if own and (own / name).is_file() else paths.bundled("plots") / name
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _write_sources(chart: Chart, directory: Path, own_plots: Path | None) -> None:
    blocks = [
        "\n".join([f"# {quote(comment)}", *(" ".join(f"{x:.6g}" for x in row) for row in rows)])
        for comment, rows in chart.blocks
    ]
    (directory / f"{chart.name}.dat").write_text("\n\n\n".join(blocks) + "\n", encoding="utf-8")
    parts = ["text.gp"] if TEXT in chart.formats else ["common.gp", chart.script]
    variables = {"name": chart.name, "kind": chart.kind, "panels": [""]} | chart.variables
    script = [
        f"# To redraw as png, svg or pdf, here: gnuplot -e \"format='svg'\" {chart.name}.gp",
        *itertools.starmap(_assignment, variables.items()),
        "",
        *(_template(part, own_plots) for part in ("layout.gp", *parts)),
    ]
    (directory / f"{chart.name}.gp").write_text("\n".join(script), encoding="utf-8")


def _draw(charts: Sequence[Chart], directory: Path, own_plots: Path | None) -> None:
    """Draw all charts in one gnuplot, since starting it takes longer than drawing an SVG."""
    for chart in charts:
        _write_sources(chart, directory, own_plots)
    if not shutil.which("gnuplot"):
        raise UsageError("gnuplot is not installed.")
    script = "".join(
        f"reset session\nformat = '{image_format}'; load '{chart.name}.gp'\n"
        "unset multiplot; unset output\n"
        for chart in charts
        for image_format in chart.formats
    )
    output_of(
        ["gnuplot"],
        problem="gnuplot cannot draw them",
        fix="It needs gnuplot 5.2 or later, with the cairo terminals.",
        env={"LC_ALL": "C.UTF-8"},
        cwd=directory,
        stdin=script,
    )
    for picture in directory.glob("*.svg"):
        # gnuplot escapes < and &, but XML also forbids "]]>" in text.
        picture.write_bytes(picture.read_bytes().replace(b"]]>", b"]]&gt;"))


def _draw_into(charts: Sequence[Chart], directory: Path, own_plots: Path | None) -> None:
    """Draw by way of a scratch directory, since gnuplot would write through a symlink."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            _draw(charts, Path(scratch), own_plots)
        finally:
            for file in Path(scratch).iterdir():
                paths.write_atomically(directory / file.name, file.read_bytes(), durable=False)


def in_formats(charts: Iterable[Chart], formats: Sequence[str]) -> Iterable[Chart]:
    return (dataclasses.replace(chart, formats=formats) for chart in charts)


def are_all_wanted() -> bool:
    """Say whether the user wants every cell's charts, and not only those of the worst changes."""
    return os.environ.get("FABDIFF_CHARTS", "").lower() == "all"


def draw_all(charts: Iterable[Chart], directory: Path, own_plots: Path | None = None) -> str:
    """Draw what can be drawn, and say what happened. The results stand either way."""
    if os.environ.get("FABDIFF_CHARTS", "").lower() == "off":
        return "No charts: FABDIFF_CHARTS is off."
    first = list(itertools.islice(charts, MAX_CHARTS + 1))
    if not first:
        return "No charts: nothing differs enough to draw."
    try:
        _draw_into(first[:MAX_CHARTS], directory, own_plots)
    except OSError as error:
        return f"No charts: {error}"
    except UsageError as error:
        return f"No charts: {error} Their scripts are in {directory}."
    left_out = " Those of the cells that changed least were left out." if first[MAX_CHARTS:] else ""
    return f"{plural(len(first[:MAX_CHARTS]), 'chart')} in {directory}.{left_out}"


def draw_in_run(charts: Iterable[Chart], run: Path) -> str:
    """Draw into a run's charts/, unless that is a symlink: a stranger's could lead anywhere."""
    if (directory := run / "charts").is_symlink():
        return f"No charts: {directory} is a link. To draw there, name it with --charts."
    return draw_all(charts, directory)


def images(charts: Sequence[Chart], image_format: str, own_plots: Path | None) -> list[bytes]:
    """Return the charts as images for a report, or raise UsageError if gnuplot cannot draw."""
    with tempfile.TemporaryDirectory() as scratch:
        if charts:
            _draw(list(in_formats(charts, [image_format])), Path(scratch), own_plots)
        return [Path(scratch, f"{chart.name}.{image_format}").read_bytes() for chart in charts]
