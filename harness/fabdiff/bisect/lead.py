"""`--from RUN`: what to bisect, from a comparison's worst regression."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.samples import read_run
from fabdiff.errors import UsageError
from fabdiff.matrix.settings import Settings
from fabdiff.stats.verdicts import Verdict
from fabdiff.store.directory import read_header
from fabdiff.versions.sources import split_git


@dataclass
class Lead:
    settings: Settings
    versions: list[str] = field(default_factory=list)
    # Known if both versions came from one repository.
    repo: Path | None = None
    good: str | None = None
    bad: str | None = None
    build: str | None = None


def lead_from(path: Path, given: Settings, among: Collection[str] = ()) -> Lead:
    """The user's own flags override what the run had. `among` limits it to these cell ids."""
    header = read_header(path)
    cells = judge_run(read_run(path, header)).cells if header.mode == "compare" else []
    cells = [cell for cell in cells if cell.id in among or not among]
    worse = [
        (c, name, g) for c in cells for name, g in c.gates().items() if g.verdict is Verdict.WORSE
    ]
    if not worse:
        raise UsageError(f"{path} has no regression. Name the cell and --gate yourself.")
    cell, gate, _ = max(worse, key=lambda found: found[2].severity())
    defaults = Settings()
    changes = {
        f: getattr(given, f)
        for f in given.__struct_fields__
        if getattr(given, f) != getattr(defaults, f)
    }
    changes["axes"] = {axis: [value] for axis, value in cell.cell.items()} | given.axes
    inherited = msgspec.structs.replace(
        header.config,
        on=header.on,
        gates=[gate],
        exclude=[],
        budget=None,
        trials=None,
        stop_early=True,
        floor=False,
    )
    if header.versions[header.sides[0].client].version.is_raw:
        raise UsageError(f"{path} has raw as its base, which has no history. Compare two versions.")
    labels = [side.label for side in header.sides]
    names = [side.client for side in header.sides[: labels.index(cell.new) + 1]]
    lead = Lead(msgspec.structs.replace(inherited, **changes), list(dict.fromkeys(names)))
    base, new = (header.versions[name].version for name in (names[0], names[-1]))
    if base.source.startswith("git:") and new.source.startswith("git:"):
        lead.repo, lead.build = Path(split_git(new.source[4:])[0]), new.build
        lead.good, lead.bad = base.origin, new.origin
    return lead
