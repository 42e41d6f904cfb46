"""The settings that repeat a finding, for the planner to make an experiment of on any sides.

The run may be a stranger's. So the commands and hosts that it names are only shown, and the user's
own flags must name them again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fabdiff.analysis.finding import Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.result import CellResult, Result
from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import CATALOGUE
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import unknown_in
from fabdiff.model.program_cells import ProgramCell, cell_of, programs_of
from fabdiff.model.run import Header
from fabdiff.model.settings import SETTINGS, Settings

_ADDRESSES = ("address", "control_address")
_OF_PROGRAMS = ("run", "server", "programs")
NEVER_FROM_A_RUN = ("on", *_ADDRESSES, "alongside", *_OF_PROGRAMS)
_ON_THIS_MACHINE = ("local", "lab")


@dataclass(frozen=True)
class Repetition:
    settings: Settings
    withheld: dict[str, str]  # by flag, what the run used and the user has not given again


def _withheld(header: Header, given: Mapping[str, Any], *, same_nodes: bool) -> dict[str, str]:
    named = {"on": None if header.on.lower() in _ON_THIS_MACHINE else header.on}
    named |= {name: getattr(header.config, name) for name in _ADDRESSES if same_nodes}
    named["alongside"] = header.config.alongside
    return {
        f"--{name.replace('_', '-')}": value
        for name, value in named.items()
        if value and name not in given
    }


def _of_built_in(lead: CellResult) -> dict[str, Any]:
    if unknown := next(unknown_in([lead.cell], CATALOGUE), None):
        raise UsageError(f"this fabdiff cannot run {unknown}. Use the fabdiff that made the run.")
    # The fewer calls a scenario has, the fewer other faults it meets in other versions.
    shrunk = {"keep": lead.program.keep} if lead.program else {}
    return {
        # A regression that separate starts showed need not show in turns.
        "turns": lead.turns or not lead.has_pairs() or not Cell(lead.cell).workload.takes_turns,
        "axes": {axis: [value] for axis, value in (lead.cell | shrunk).items()},
    }


def _of_program(
    header: Header, cell: ProgramCell, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Give the settings that choose this cell, and the commands that the user has yet to repeat."""
    name = cell.workload.name
    chosen: dict[str, Any] = {
        "program": name,
        "parameters": {key: [value] for key, value in cell.parameters.items()},
        "tests": [cell.test] if cell.test else [],
        "axes": {} if cell.size is None else {"size": [cell.size]},
    }
    if name in given.get("programs", ()) or not (program := programs_of(header.config).get(name)):
        return chosen, {}
    chosen |= {"parse": program.parse, "metrics": program.metrics, "ready": program.ready}
    commands = {"run": program.run, "server": program.server}
    return chosen, {f"--{k}": text for k, text in commands.items() if text and not given.get(k)}


def repetition_of(
    finding: Finding, header: Header, result: Result, given: Mapping[str, Any]
) -> Repetition:
    """Take the finding's lead cell and its gate, measured as its run measured them.

    A failure keeps the usual gates. `given` has the user's own settings, which override the run's.
    """
    lead, same_nodes = lead_of(result, finding), given.get("on", header.on) == header.on
    trusted = ("always", "on the same nodes") if same_nodes else ("always",)
    inherited = {
        name: getattr(header.config, name)
        for name, setting in SETTINGS.items()
        if setting.inherited in trusted
    }
    inherited["gates"] = [finding.metric] if finding.metric else []
    inherited["on"] = "lab" if header.on.lower() == "lab" else "local"
    withheld = _withheld(header, given, same_nodes=same_nodes)
    if isinstance(cell := cell_of(lead.cell, header.catalogue), ProgramCell):
        chosen, commands = _of_program(header, cell, given)
        given = {key: value for key, value in given.items() if key != "axes"}
    else:
        chosen, commands = _of_built_in(lead), {}
        given = {key: value for key, value in given.items() if key not in _OF_PROGRAMS}
    # Until its commands are repeated, a program's metrics would count as unknown.
    inherited |= chosen | ({"gates": [], "margins": {}} if "--run" in commands else {})
    axes = chosen["axes"] | given.get("axes", {})
    return Repetition(Settings.of({**inherited, **given, "axes": axes}), withheld | commands)
