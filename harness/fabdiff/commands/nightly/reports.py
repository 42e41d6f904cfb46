"""The files that a night leaves for people and CI systems."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fabdiff.analysis.samples import read_run
from fabdiff.base.paths import write_atomically
from fabdiff.base.text import printable
from fabdiff.commands.bisect.charts import charts as bisect_charts
from fabdiff.commands.bisect.stored import Bisect, BisectedComparison
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.history.stored import History
from fabdiff.commands.nightly import document as nightly
from fabdiff.commands.nightly import site
from fabdiff.commands.nightly.result import NightResult, UnfinishedNight
from fabdiff.commands.report import copies
from fabdiff.commands.survey.stored import judged
from fabdiff.commands.triage.stored import with_triage
from fabdiff.report import formats, gnuplot, html, junit, mail, markdown, text
from fabdiff.report.document import Document
from fabdiff.report.gnuplot import Chart
from fabdiff.report.request import ANONYMIZED, Request
from fabdiff.store.archive import NOTICE_FILE

_LATEST, _UNFINISHED = "latest", "unfinished"
_MAIL = "regression.eml"
_FAILURE_FILE = "failure.txt"
# An error can quote anything, even a host that no run has recorded. So only its kind is published.
_KINDS_OF_FAILURE = {
    "still running": "It is still running, or it was killed.",
    "KeyboardInterrupt": "It was interrupted.",
    "[Mm]ake room|No space left": "A disk is full.",
    "the build command": "A build failed.",
    "did not start|was lost": "A node did not start, or was lost.",
    "": "It ended with an error.",
}


@dataclass(frozen=True)
class StoredNight:
    """All that a night's reports are made from."""

    result: NightResult
    comparisons: dict[str, Comparison]
    bisect: Bisect | None
    past: History

    def document(self) -> Document:
        compared = {against: run.document() for against, run in self.comparisons.items()}
        return nightly.document(self.result, compared)


def _anonymous(night: StoredNight, scratch: Path) -> StoredNight:
    """Copy a night with one set of stand-ins, so that its pages agree with each other."""
    sources = {against: run.directory for against, run in night.comparisons.items()}
    sources |= {"bisect": night.bisect.directory} if night.bisect else {}
    anonymizer, copied = copies.copy_runs(
        sources, scratch, also=[copies.texts_of(night.past), night.result]
    )
    comparisons = {key: judged(copied[key], read_run(copied[key])) for key in night.comparisons}
    bisect = Bisect(copied["bisect"]) if night.bisect else None
    result = anonymizer.clean(night.result)
    for against, comparison in comparisons.items():
        setattr(result, against, comparison.result)
    result.bisect = bisect.result if bisect else None
    result.headline = nightly.headline(result)
    return StoredNight(result, comparisons, bisect, copies.copy_history(night.past, anonymizer))


def _in_each_format(
    document: Document, charts: Iterable[Chart], request: Request
) -> Iterator[tuple[str, str]]:
    document = request.finished(document)
    yield "night.txt", text.render(document)
    yield "night.md", markdown.render(document)
    yield "night.html", html.render(document, charts, request)
    yield "junit.xml", junit.render(request.without_output(document))
    if request.anonymous:
        yield NOTICE_FILE, f"{ANONYMIZED}\n"


def _texts(night: StoredNight, request: Request) -> Iterator[tuple[str, str]]:
    result, baseline = night.result, night.comparisons["baseline"]
    charts = itertools.chain(
        bisect_charts(result.bisect) if result.bisect else (), baseline.charts()
    )
    yield "night.json", formats.to_json(result)
    yield "baseline.csv", baseline.csv()
    yield "history.txt", text.render(night.past.document())
    yield from _in_each_format(night.document(), charts, request)


def _mail(night: StoredNight, request: Request) -> bytes:
    comparison = night.comparisons[night.result.new[0].against]
    stored = BisectedComparison(comparison, night.bisect) if night.bisect else comparison
    return mail.render(
        with_triage(stored, comparison.directory),
        replace(request, note=nightly.mail_note(night.result)),
    )


def _encoded(files: Iterable[tuple[str, str]]) -> dict[str, bytes]:
    return {name: content.encode() for name, content in files}


def _publish(reports: Path, files: dict[str, bytes]) -> None:
    reports.mkdir(parents=True, exist_ok=True)
    # An earlier attempt at this night may have left these, with the other choice of privacy.
    for name in (NOTICE_FILE, _MAIL):
        (reports / name).unlink(missing_ok=True)
    # The notice goes last, since it vouches for the others.
    for name, content in sorted(files.items(), key=lambda file: file[0] == NOTICE_FILE):
        write_atomically(reports / name, content)
    (latest := reports.with_name(_LATEST)).unlink(missing_ok=True)
    latest.symlink_to(reports.name)


def has_reports(directory: Path) -> bool:
    return (directory / "reports").is_dir()


def _public_failure(failure: str) -> str:
    first_line = failure.partition("\n")[0]
    kind = next(kind for mark, kind in _KINDS_OF_FAILURE.items() if re.search(mark, first_line))
    if kind == failure:
        return kind
    return f"{kind}\nThe whole error is in {_FAILURE_FILE}, in the nightly's --dir."


def write_unfinished(directory: Path, failure: str, *, anonymize: bool = True) -> None:
    """Stand in for tonight's reports, so that last night's are never published as the latest."""
    # Unlink first, since on a full disk nothing more can be done.
    (directory / "reports" / _LATEST).unlink(missing_ok=True)
    site.choose_privacy(directory, anonymize=anonymize)
    shown = _public_failure(failure) if anonymize else failure
    site.mark_unfinished(directory, shown)
    write_atomically(directory / _FAILURE_FILE, f"{printable(failure)}\n".encode())
    document = nightly.unfinished_document(shown)
    files = {
        "night.json": formats.to_json(UnfinishedNight(failure=printable(shown))),
        **dict(_in_each_format(document, (), Request(anonymous=anonymize))),
        # The failure is all that this one has to tell, and it is no program's output by now.
        "junit.xml": junit.render(document),
    }
    _publish(directory / "reports" / _UNFINISHED, _encoded(files.items()))


def write_reports(
    directory: Path,
    result: NightResult,
    comparisons: dict[str, Comparison],
    *,
    anonymize: bool = True,
) -> StoredNight:
    """Write reports/, charts/ and site/, to be published. Return the night, not anonymized."""
    bisect = Bisect(directory / "bisects" / result.night) if result.bisect else None
    private = StoredNight(result, comparisons, bisect, History(directory))
    request = Request(anonymous=anonymize)
    site.choose_privacy(directory, anonymize=anonymize)
    for stale in directory.glob("charts/history-*"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        night = _anonymous(private, Path(scratch)) if anonymize else private
        gnuplot.draw_all(night.past.charts(), directory / "charts")
        files = _encoded(_texts(night, request))
        if result.new:
            files[_MAIL] = _mail(night, request)
    _publish(directory / "reports" / result.night, files)
    site.write_site(directory, night.result, night.past)
    shutil.rmtree(directory / "reports" / _UNFINISHED, ignore_errors=True)
    (directory / _FAILURE_FILE).unlink(missing_ok=True)
    return private
