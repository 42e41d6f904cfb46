"""A survey's directory, ready to be reported."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from fabdiff.analysis.details import Details
from fabdiff.analysis.samples import RunSamples
from fabdiff.commands.compare import stored
from fabdiff.commands.compare.charts import cell as of_cell
from fabdiff.commands.compare.charts import overview
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.patch.stored import PatchCheck
from fabdiff.commands.survey import document, releases
from fabdiff.report import chart_parts
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.store.directory import read_trials

_MOST_CHARTED_FINDINGS = 4


class Survey(Comparison):
    mail_charts = ("releases", *Comparison.mail_charts)

    def document(self) -> Document:
        if not (survey := self.result.survey):
            return super().document()
        return document.document(self.run, self.result, survey)

    def charts(self) -> Iterable[Chart]:
        if not (survey := self.result.survey):
            return super().charts()
        run = self.run
        leads: dict[str, str] = {}
        for finding in survey.findings:  # A cell that leads several findings shows the gravest.
            if finding.metric:
                leads.setdefault(finding.lead, finding.metric)
        leads = dict(itertools.islice(leads.items(), _MOST_CHARTED_FINDINGS))
        trials = (trial for trial in read_trials(self.directory) if trial.cell in leads)
        details = Details(trials if leads else ())
        new_sides = dict.fromkeys(cell.new for cell in self.result.cells)
        charts = [
            releases.chart(run, survey),
            *(
                overview.ratios(run, [cell for cell in self.result.cells if cell.new == new])
                for new in new_sides
                if not survey.releases
            ),
            *(of_cell.charts(run, details, run.cells[key], gate) for key, gate in leads.items()),
        ]
        return chart_parts.with_distinct_names(itertools.chain(*charts))


def judged(directory: Path, run: RunSamples) -> Comparison:
    """Judge a comparison, as a survey or a patch check if it is one."""
    method = run.header.method
    return (Survey if method.survey else PatchCheck if method.patch else Comparison)(directory, run)


def conclude(directory: Path, run: RunSamples) -> Comparison:
    """Judge a run that has just ended, and leave its summary for a history."""
    return stored.summarised(judged(directory, run))
