"""`--from RUN`: what to bisect, from a comparison's worst regression.

The run may be a stranger's. So the commands, hosts and repository that it names are only shown,
and the user's own flags must name them again.
"""

import math
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fabdiff.analysis.judging import result_of
from fabdiff.analysis.result import CellResult, MetricResult, Result
from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.subjects import Kept
from fabdiff.model.catalogue import CATALOGUE
from fabdiff.model.cells import Cell
from fabdiff.model.program_cells import ProgramCell, cell_of, programs_of
from fabdiff.model.run import Header, Side, unknown_in
from fabdiff.model.settings import SETTINGS, Settings
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.directory import read_header
from fabdiff.versions import builds, registry
from fabdiff.versions.sources import split_git

_ADDRESSES = ("address", "control_address")
# These settings name commands or hosts, so the user must give them again.
_OF_PROGRAMS = ("run", "server", "programs")
NEVER_FROM_A_RUN = ("on", *_ADDRESSES, "alongside", *_OF_PROGRAMS)
_ON_THIS_MACHINE = ("local", "lab")
_NARROWEST_MARGIN = 0.01


@dataclass
class Question:
    settings: Settings
    versions: list[str] = field(default_factory=list)
    kept: Kept | None = None
    # The next three are known if both versions came from one repository.
    repo: Path | None = None
    good: str | None = None
    bad: str | None = None
    # By flag, what the run used and the user has not given again.
    withheld: dict[str, str] = field(default_factory=dict)

    def require_repeated(self, run: Path, also_given: Collection[str]) -> None:
        flags = [
            f"{flag} {shlex.quote(value)}"
            for flag, value in self.withheld.items()
            if flag not in also_given
        ]
        if flags:
            raise UsageError(
                f"{run} names commands, hosts or paths, which fabdiff never takes from a run. If "
                "you trust them, add them to the command; or give your own, such as --on local:\n"
                + "\n".join(f"  {flag}" for flag in flags)
            )


def _in_margins(gate: MetricResult) -> float:
    return math.log(gate.severity()) / math.log1p(max(gate.margin, _NARROWEST_MARGIN))


def _regressions(result: Result) -> Iterator[tuple[CellResult, str]]:
    """Yield each cell and gate that is worse: a survey's findings first, and then by size."""
    cells = {(cell.base, cell.new, cell.id): cell for cell in result.cells}
    findings = result.survey.findings if result.survey else []
    for finding in findings:
        lead = cells.get((finding.base, finding.new, finding.lead))
        if lead and finding.metric and finding.verdict is Verdict.WORSE:
            yield lead, finding.metric
    worse = [
        (cell, name)
        for cell in result.cells
        for name, gate in cell.gates().items()
        if gate.verdict is Verdict.WORSE
    ]
    yield from sorted(worse, key=lambda found: -_in_margins(found[0].metrics[found[1]]))


def _worst_regression(path: Path, header: Header, among: Collection[str]) -> tuple[CellResult, str]:
    if header.mode == "compare":
        for cell, gate in _regressions(result_of(path, read_run(path, header))):
            if cell.id in among or not among:
                return cell, gate
    raise UsageError(f"{path} has no regression. Name the cell and --gate yourself.")


def _versions_between(header: Header, new: Side) -> tuple[list[str], Kept | None]:
    """List the versions from the base to `new`, and the half of a mixed pair that both share."""
    base, sides = header.sides[0], header.sides[: header.sides.index(new) + 1]
    if base.client == base.server and new.client == new.server:
        return [side.client for side in sides if side.client == side.server], None
    if base.server == new.server:
        clients = [side.client for side in sides if side.server == new.server]
        return clients, Kept("server", new.server)
    if base.client == new.client:
        servers = [side.server for side in sides if side.client == new.client]
        return servers, Kept("client", new.client)
    raise UsageError(
        f"{base.label} and {new.label} differ in both the client and the server, and a bisect "
        "moves only one half of a mixed pair. Compare two sides that share the other."
    )


def _withheld(header: Header, given: Mapping[str, Any], *, same_nodes: bool) -> dict[str, str]:
    named = {"on": None if header.on.lower() in _ON_THIS_MACHINE else header.on}
    named |= {name: getattr(header.config, name) for name in _ADDRESSES if same_nodes}
    named["alongside"] = header.config.alongside
    return {
        f"--{name.replace('_', '-')}": value
        for name, value in named.items()
        if value and name not in given
    }


def _was_built_from(repo: str) -> bool:
    """Say whether the user has built this repository before. A build runs its code."""
    sources = (registry.load(name).source for name in registry.names())
    return any(record.repository == repo for record in builds.listing().values()) or any(
        source.startswith(f"git:{repo}@") for source in sources
    )


def _of_built_in(path: Path, cell: CellResult) -> dict[str, Any]:
    if unknown := next(unknown_in([cell.cell], CATALOGUE), None):
        raise UsageError(f"this fabdiff cannot run {unknown}. Use the fabdiff that made {path}.")
    return {
        # A regression that separate starts showed need not show in turns.
        "turns": cell.turns or not Cell(cell.cell).workload.takes_turns,
        "axes": {axis: [value] for axis, value in cell.cell.items()},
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


def question_from_run(
    path: Path, given: Mapping[str, Any], among: Collection[str] = ()
) -> Question:
    """Derive the bisect from a run's worst regression, among the cells in `among` if any.

    `given` holds the user's own settings, which override the run's.
    """
    header = read_header(path)
    cell, gate = _worst_regression(path, header, among)
    if header.versions[header.sides[0].client].version.is_raw:
        raise UsageError(f"{path} has raw as its base, which has no history. Compare two versions.")
    same_nodes = given.get("on", header.on) == header.on
    trusted = ("always", "on the same nodes") if same_nodes else ("always",)
    inherited = {
        name: getattr(header.config, name)
        for name, setting in SETTINGS.items()
        if setting.inherited in trusted
    }
    inherited |= {"gates": [gate], "on": "lab" if header.on.lower() == "lab" else "local"}
    if isinstance(measured := cell_of(cell.cell, header.catalogue), ProgramCell):
        chosen, commands = _of_program(header, measured, given)
        given = {key: value for key, value in given.items() if key != "axes"}
    else:
        chosen, commands = _of_built_in(path, cell), {}
        given = {key: value for key, value in given.items() if key not in _OF_PROGRAMS}
    axes = chosen["axes"] | given.get("axes", {})
    # Until its commands are repeated, a program's metrics would count as unknown.
    inherited |= chosen | ({"gates": [], "margins": {}} if "--run" in commands else {})
    names, kept = _versions_between(header, header.side(cell.new))
    question = Question(
        Settings.of({**inherited, **given, "axes": axes}),
        list(dict.fromkeys(names)),
        kept,
        withheld=_withheld(header, given, same_nodes=same_nodes) | commands,
    )
    base, new = (header.versions[name].version for name in (names[0], names[-1]))
    if base.source.startswith("git:") and new.source.startswith("git:") and new.build:
        repo = split_git(new.source[4:])[0]
        question.repo, question.good, question.bad = Path(repo), base.origin, new.origin
        ends = {base.name: base.origin, new.name: new.origin}
        if kept and kept.version not in registry.names():
            question.kept = Kept(kept.role, ends.get(kept.version) or kept.version)
        question.withheld |= {"--build": new.build} | (
            {} if _was_built_from(repo) else {"--repo": repo}
        )
    return question
