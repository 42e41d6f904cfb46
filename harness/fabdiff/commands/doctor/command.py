"""`fabdiff doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.base.errors import Concluded, UsageError
from fabdiff.commands import terminal
from fabdiff.commands.options import Json, ReadSettings, takes_settings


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
    bundle: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write all that was seen, anonymized, as JSON."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the nodes, and try each provider on them."""
    from fabdiff.commands.doctor.run import run_doctor
    from fabdiff.report.formats import to_json
    from fabdiff.store.hints_file import read_hints
    from fabdiff.versions import naming, registry, sources

    settings = read_settings()
    if calibrate and hints:
        raise UsageError("--calibrate and --hints are separate checks. Give one.")
    if bundle and (bundle.is_dir() or not bundle.parent.is_dir()):
        raise UsageError(f"--bundle {bundle}: name a file in a directory that exists.")
    asked = read_hints(hints) if hints else None
    most = 1 if calibrate else None
    load = naming.load if version and naming.is_source(version) else registry.load_unchanged
    versions = [load(version)] if version else sources.known_or_system(most)
    diagnosis, seen = run_doctor(
        settings, versions, asked, calibrating=calibrate, bundling=bool(bundle)
    )
    terminal.deliver_result(diagnosis, diagnosis.render, as_json=as_json)
    if bundle:
        bundle.write_text(to_json(seen))
        terminal.say(f"The anonymized bundle is in {bundle}. Read it before you send it.")
    raise Concluded(diagnosis.exit_code())
