"""What the doctor reports. These structs are the JSON of `doctor --json`."""

import msgspec

from fabdiff.base.errors import ExitCode
from fabdiff.model.privacy import HostName, Message
from fabdiff.report.layout import paragraph


class Finding(msgspec.Struct, frozen=True):
    check: Message
    ok: bool
    text: Message
    fix: Message | None = None
    measured: bool = True  # false if the check itself could not be made
    node: HostName | None = None


class Diagnosis(msgspec.Struct, kw_only=True):
    format: int = 1
    findings: list[Finding]

    def exit_code(self) -> ExitCode:
        problems = [finding for finding in self.findings if not finding.ok]
        if any(problem.measured for problem in problems):
            return ExitCode.REGRESSION
        return ExitCode.FAILED if problems else ExitCode.OK

    def render(self) -> str:
        lines, node = [], None
        for finding in self.findings:
            if finding.node != node:
                node = finding.node
                lines.append(f"On {node}:")
            mark = "ok" if finding.ok else "PROBLEM" if finding.measured else "NO DATA"
            lines += paragraph(f"{finding.check}: {finding.text}", f"{mark:9}")
            lines += paragraph(finding.fix, f"{'':9}fix: ") if finding.fix else []
        return "\n".join([*lines, ""])


def not_measured(check: str, reason: str) -> Finding:
    """Make a finding from a reason of the form "what is missing; what to do"."""
    text, _, fix = reason.partition("; ")
    return Finding(check, False, text, fix or None, measured=False)
