"""The lines of a patch that a code host should mark."""

from collections.abc import Iterator

from fabdiff.analysis.finding import Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.patch_result import PatchResult
from fabdiff.analysis.patching import lines_of
from fabdiff.analysis.result import CellResult, Result
from fabdiff.analysis.survey_headline import in_one_line
from fabdiff.model.patch import PatchMethod
from fabdiff.report.document import Annotation


def _places(method: PatchMethod, finding: Finding, lead: CellResult) -> Iterator[tuple[str, int]]:
    """List the places in the patched files that bear on a finding, the most exact first."""
    yield from ((row.file, row.line) for row in lines_of(finding, lead) if row.touched)
    files = {function.name: function.file for function in method.functions}
    for frame in () if finding.metric else (f for own in lead.frames.values() for f in own):
        if frame.function in files and frame.line:
            yield files[frame.function], frame.line
    for name in method.reached.get(lead.id, ()):
        for function in (one for one in method.functions if one.name == name):
            later = (h.new_start for h in method.hunks[function.file] if h.new_end > function.line)
            yield function.file, next(later, function.line)
    yield from ((file, hunk.new_start) for file, hunks in method.hunks.items() for hunk in hunks)


def of_check(method: PatchMethod, result: Result, patch: PatchResult) -> Iterator[Annotation]:
    for finding in patch.findings:
        lead = lead_of(result, finding)
        text = in_one_line(finding, lead) + ("" if finding.metric else f": {lead.reason}")
        yield Annotation("error", text, *next(_places(method, finding, lead), ()))
    for one in patch.unchecked:
        text = f"{one.function or 'This'} did not run: {one.reason}"
        yield Annotation("notice" if one.elsewhere else "error", text, one.file, one.line)
    for function in (one for one in patch.functions if one.ran):
        for line in function.lines:
            yield Annotation("notice", "This line did not run.", function.file, line)
