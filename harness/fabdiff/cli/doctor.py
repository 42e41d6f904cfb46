"""`fabdiff doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError
from fabdiff.cli import terminal
from fabdiff.cli.options import Json, ReadSettings, takes_settings


@takes_settings
def doctor(
    read_settings: ReadSettings,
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
    from fabdiff.commands.doctor.run import run_doctor
    from fabdiff.store.hints_file import read_hints
    from fabdiff.versions import naming, registry, sources

    settings = read_settings()
    if calibrate and hints:
        raise UsageError("--calibrate and --hints are separate checks. Give one.")
    asked = read_hints(hints) if hints else None
    most = 1 if calibrate else None
    load = naming.load if version and naming.is_source(version) else registry.load_unchanged
    versions = [load(version)] if version else sources.known_or_system(most)
    diagnosis = run_doctor(settings, versions, asked, calibrating=calibrate)
    terminal.deliver_result(diagnosis, diagnosis.render, as_json=as_json)
    raise Concluded(diagnosis.exit_code())
