"""`fabdiff doctor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError
from fabdiff.cli import terminal
from fabdiff.cli.options import PLACEMENT, Json, takes_settings

if TYPE_CHECKING:
    from fabdiff.model.settings import Settings


@takes_settings(only=("provider", "duration", "timeout", *PLACEMENT))
def doctor(
    settings: "Settings",
    version: Annotated[
        str | None, typer.Argument(help="[default: every named version, or else the system's]")
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Check the PCIe counters against known traffic.")
    ] = False,
    hints: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Explain why fi_getinfo refuses these.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that a node can be measured."""
    from fabdiff.commands.doctor import calibrate as calibration
    from fabdiff.commands.doctor.hints_file import read_hints
    from fabdiff.commands.doctor.result import Diagnosis
    from fabdiff.commands.doctor.run import examine
    from fabdiff.commands.report.formats import to_json
    from fabdiff.nodes.launchers import find_site
    from fabdiff.nodes.testbed import open_testbeds
    from fabdiff.versions import registry, sources

    if calibrate and hints:
        raise UsageError("--calibrate and --hints are separate checks. Give one.")
    asked = read_hints(hints) if hints else None
    most = 1 if calibrate else None
    versions = [registry.load_unchanged(version)] if version else sources.known_or_system(most)
    with open_testbeds(find_site(settings), versions, settings, most=1) as ((testbed,), _):
        if calibrate:
            provider = str(settings.axes.get("provider", ["verbs"])[0])
            findings = calibration.calibrate(testbed, versions[0].name, provider)
        else:
            findings = examine(testbed, [one.name for one in versions], asked)
        diagnosis = Diagnosis(findings=list(findings))
    terminal.deliver(to_json(diagnosis) if as_json else diagnosis.render())
    raise Concluded(diagnosis.exit_code())
