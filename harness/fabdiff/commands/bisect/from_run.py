"""`--from RUN`: what to bisect, from a comparison's gravest failure or regression.

The run may be a stranger's. So the repository and sources that it names are only shown, and the
user's own flags must name them again.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fabdiff.analysis.finding import Finding
from fabdiff.analysis.gathering import losses
from fabdiff.analysis.judging import result_of
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.base.errors import UsageError, located
from fabdiff.commands.bisect.candidates import Kept
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import FAILURE_RATE
from fabdiff.model.settings import Settings
from fabdiff.model.trial import OF_THE_SET_UP
from fabdiff.planning.recipe import LONGEST_LONG_WINDOW
from fabdiff.planning.repeating import repetition_of
from fabdiff.store.directory import read_header
from fabdiff.versions import builds, registry
from fabdiff.versions.sources import split_git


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


def versions_between(sides: Sequence[Side]) -> tuple[list[str], Kept | None]:
    """List these sides' versions, and the half of a mixed pair that the first and last share."""
    base, new = sides[0], sides[-1]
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


def _was_built_from(repo: str) -> bool:
    """Say whether the user has built this repository before. A build runs its code."""
    sources = (registry.load(name).source for name in registry.names())
    return any(record.repository == repo for record in builds.listing().values()) or any(
        source.startswith(f"git:{repo}@") for source in sources
    )


def _gravest(found: list[Finding], gates: list[str]) -> Finding | None:
    """Prefer a failure if the user's gate is the failure rate, and a regression for any other."""
    found = [loss for loss in found if loss.failure not in OF_THE_SET_UP]
    fitting = (loss for loss in found if gates and (not loss.metric) == (gates == [FAILURE_RATE]))
    return next(fitting, found[0] if found else None)


def for_a_failure(finding: Finding, run: RunSamples) -> dict[str, Any]:
    """Give the settings that follow a failure, with a long window if no usual one showed it."""
    kinds = {kind for kind, _ in run.of(finding.lead, finding.new).failures}
    window = {"duration": LONGEST_LONG_WINDOW} if kinds == {"long"} else {}
    return {"gates": [FAILURE_RATE], "exact": False, **window}


def question_from_run(
    path: Path, given: Mapping[str, Any], among: Collection[str] = ()
) -> Question:
    """Derive the bisect from a run's gravest finding, among the cells in `among` if any.

    `given` holds the user's own settings, which override the run's.
    """
    header = read_header(path)
    run = read_run(path, header) if header.mode == "compare" else None
    result = result_of(path, run) if run else None
    cells = [cell for cell in (result.cells if result else ()) if cell.id in among or not among]
    if not (run and result and (finding := _gravest(losses(cells), given.get("gates", [])))):
        raise UsageError(
            f"{path} has no regression or proven failure. Name the cell and --gate yourself."
        )
    if not finding.metric:
        given = {**for_a_failure(finding, run), **given}
    if header.versions[header.sides[0].client].version.is_raw:
        raise UsageError(f"{path} has raw as its base, which has no history. Compare two versions.")
    with located(path):
        again = repetition_of(finding, header, result, given)
    names, kept = versions_between(header.sides[: header.sides.index(header.side(finding.new)) + 1])
    question = Question(again.settings, list(dict.fromkeys(names)), kept, withheld=again.withheld)
    base, new = (header.versions[name].version for name in (names[0], names[-1]))
    if base.source.startswith("git:") and new.source.startswith("git:") and new.build:
        repo = split_git(new.source[4:])[0]
        question.repo, question.good, question.bad = Path(repo), base.origin, new.origin
        if kept and kept.version not in registry.names():
            version = header.versions[kept.version].version
            if version.source.startswith(f"git:{repo}@") and version.origin:
                question.kept = Kept(kept.role, version.origin)
            else:
                question.withheld[f"--keep-{kept.role}"] = version.source
        question.withheld |= {"--build": new.build} | (
            {} if _was_built_from(repo) else {"--repo": repo}
        )
    return question
