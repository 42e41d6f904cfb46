"""Opening a directory that compare, hunt or bisect wrote."""

from collections.abc import Callable
from pathlib import Path

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.samples import RunSamples
from fabdiff.bisect.directory import holds_bisect, read_state
from fabdiff.errors import UsageError
from fabdiff.hunt.judging import judge_hunt
from fabdiff.report import bisect
from fabdiff.report.charts import charts_of
from fabdiff.report.gnuplot import Chart
from fabdiff.store.directory import read_header, read_trials


def load(directory: Path) -> tuple[object, Callable[[], list[Chart]]]:
    """Its result, and a way to get its charts."""
    if holds_bisect(directory):
        if (result := read_state(directory).result) is None:
            raise UsageError(f"the bisect in {directory} has not ended. Go on with it by --resume.")
        return result, lambda: bisect.charts(result)
    header = read_header(directory)
    if header.mode == "hunt":
        return judge_hunt(header, lambda: read_trials(directory)), list
    run = RunSamples(header, read_trials(directory))
    return judge_run(run), lambda: charts_of(run)
