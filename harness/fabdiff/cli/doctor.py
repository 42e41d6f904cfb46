"""`fabdiff doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fabdiff.cli import terminal
from fabdiff.cli.options import PLACEMENT, Json, takes_settings
from fabdiff.errors import UsageError

if TYPE_CHECKING:
    from fabdiff.matrix.settings import Settings


@takes_settings(only=("provider", "duration", "timeout", *PLACEMENT))
def doctor(
    settings: "Settings",
    version: Annotated[
        str | None, typer.Argument(help="The version to use. [default: the system's libfabric]")
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Check the PCIe counters against known traffic.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check that a node can be measured."""
    from fabdiff.doctor import calibrate as calibration
    from fabdiff.doctor.findings import Diagnosis
    from fabdiff.launch.launchers import find_site
    from fabdiff.launch.testbed import open_testbeds
    from fabdiff.report.formats import to_json
    from fabdiff.versions import registry, sources

    if not calibrate:
        raise UsageError("doctor needs a check to make. Add --calibrate.")
    provider = str(settings.axes.get("provider", ["verbs"])[0])
    chosen = (
        registry.load_unchanged(version)
        if version
        else sources.resolve("system", registry.Spec("system"))
    )
    with open_testbeds(find_site(settings), [chosen], settings, most=1) as ((testbed,), _):
        diagnosis = Diagnosis(findings=list(calibration.calibrate(testbed, chosen.name, provider)))
    terminal.deliver(to_json(diagnosis) if as_json else diagnosis.render())
    raise typer.Exit(diagnosis.exit_code())
