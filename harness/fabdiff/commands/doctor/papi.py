"""Whether PAPI can count on a node."""

import msgspec

from fabdiff.commands.doctor.result import Finding, not_measured
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.nodes.placement import Station


class _Answer(msgspec.Struct):
    """What `fabdiff-bench --check-papi` prints."""

    papi_problem: str | None


def check_papi(station: Station, deployment: Deployment) -> Finding:
    """A PAPI that cannot count is no problem, since every default event also has a perf name."""
    process = station.node.run([*deployment.argv, "--check-papi"], deployment.env)
    if not (line := process.line_starting('{"papi_problem"')):
        return not_measured(
            "PAPI", f"loading it ended with status {process.returncode}; check FABDIFF_PAPI"
        )
    problem = msgspec.json.decode(line, type=_Answer).papi_problem
    text = f"perf stands in where it can, because {problem}" if problem else "it can count events"
    return Finding("PAPI", True, text)
