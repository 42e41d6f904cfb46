"""A report as JUnit XML: a suite for each group, and a test case for each entry."""

from xml.etree import ElementTree

from fabdiff.report.document import Document, Entry
from fabdiff.report.layout import block_lines, one_line
from fabdiff.stats.verdicts import Verdict

_OUTCOMES = {Verdict.WORSE: "failure", Verdict.FAILED: "error", Verdict.UNSUPPORTED: "skipped"}
_TOTALS = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}


def _outcome(entry: Entry) -> str | None:
    if entry.fails:
        return "failure"
    return "skipped" if entry.excuse or entry.is_unknown else _OUTCOMES.get(entry.verdict)


def _add_case(suite: ElementTree.Element, entry: Entry) -> None:
    names = {"classname": one_line(entry.group), "name": one_line(entry.label)}
    case = ElementTree.SubElement(suite, "testcase", names)
    message = one_line(f"{entry.status}: {entry.excuse or entry.headline}")
    text = "\n".join(block_lines(entry.blocks))
    if outcome := _outcome(entry):
        ElementTree.SubElement(case, outcome, message=message).text = text
    else:
        ElementTree.SubElement(case, "system-out").text = f"{message}\n{text}"


def render(document: Document) -> str:
    root = ElementTree.Element("testsuites", name=one_line(document.finding))
    for group, entries in document.groups().items():
        suite = ElementTree.SubElement(root, "testsuite", name=one_line(group))
        for entry in entries:
            _add_case(suite, entry)
    for element in (root, *root):
        for total, below in _TOTALS.items():
            element.set(total, str(len(element.findall(f".//testcase{below}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
