"""The commands that repeat a finding: for the user who made the run, and for anyone else."""

import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from fabdiff.analysis.notes import as_typed
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.flags import as_flags
from fabdiff.model.metrics import WORKS
from fabdiff.model.run import Header, Setup
from fabdiff.model.settings import RESUMABLE
from fabdiff.model.version import Version
from fabdiff.report.document import Block, Commands, Paragraph

_CLONE, _BUILD = "YOUR_CLONE", "YOUR_BUILD_COMMAND"
# Each placeholder is a pattern, with what to put in its place.
_PLACEHOLDERS = {
    _CLONE: "the path of your clone of libfabric",
    _BUILD: "a shell command that builds the sources in its directory, and installs into $PREFIX",
    r"PREFIX_OF_(\S+)": "the prefix (with lib/ and include/) of an install of libfabric {}",
    r"USERS_BUILD_(\S+)": "the prefix of the user's own build {}; ask how it was made",
    r"SOURCES_OF_(\S+)": "a tarball or directory with the sources of libfabric {}",
    r"PATCHED_TREE_OF_(\S+)": "a checkout of {} with the user's uncommitted changes; ask for them",
    "CLIENT,SERVER": "your own hosts",
    "HINTS_FILE": "the user's hints for fi_getinfo; ask for them",
    r"command-\d+": "a command of the user's, withheld when this was anonymized; ask for it",
    r"value-\d+|VARIABLE_\d+|PATTERN": "withheld when this was anonymized; ask for it",
}
# These flags name things that only the user's site has.
_OF_THE_SITE = re.compile(r"--(account|constraint|(control-)?address|cpus|device|port|path)=")
_REPLACED = {"--repo": _CLONE, "--build": _BUILD, "--hints": "HINTS_FILE"}


def _public_source(setup: Setup, beside: Sequence[Version]) -> list[str]:
    """Name a version by its package or commit, or else by a placeholder for its release."""
    version, build = setup.version, f"--build={_BUILD}"
    if (source := setup.package or version.source).startswith(("conda:", "debian:")):
        return [source]
    if version.commit and version.dirty:
        return [f"PATCHED_TREE_OF_{version.commit[:12]}", build]
    if commit := version.commit or (version.source.startswith("git:") and version.origin):
        return [f"git:{_CLONE}@{commit}", build]
    if any(other.release == version.release and other.sha256 != version.sha256 for other in beside):
        return [f"USERS_BUILD_{version.name}"]
    if version.build:
        return [f"SOURCES_OF_{version.release}", build]
    return [f"PREFIX_OF_{version.release}"]


def _adding(setup: Setup, beside: Sequence[Version]) -> list[str]:
    version = setup.version
    return [
        *("fabdiff", "versions", "add", version.name, *_public_source(setup, beside)),
        *(f"--env={name}={value}" for name, value in version.env.items()),
        *([f"--api={version.api}"] if version.api else []),
        *(["--own-rdma-core"] if version.own_rdma_core else []),
    ]


def _measuring(header: Header, sides: list[str], cell: Cell, gate: str | None) -> list[str]:
    settings = header.config.replace(on=header.on, gates=[gate] if gate and gate != WORKS else [])
    flags = as_flags(header.mode, settings, cell, without=RESUMABLE)
    hints = [f"--hints={settings.hints}"] if settings.hints else []
    versions = (setup.version for setup in header.versions.values())
    is_a_patch = header.mode == "compare" and any(v.commit or v.git_commit for v in versions)
    if is_a_patch and "provider" in cell.values and not any("provider=" in f for f in flags):
        flags.append(f"--provider={cell.values['provider']}")  # Or else the diff would choose.
    if is_a_patch and not header.is_timed and not any("workload=" in flag for flag in flags):
        flags.append(f"--workload={cell.workload.name}")  # Or else it would be a whole check.
    return ["fabdiff", header.mode, *sides, *flags, *hints]


def _as_named(side: Side) -> str:
    return side.client if side.client == side.server else f"{side.client}:{side.server}"


def _for_anyone(argv: Sequence[str]) -> Iterator[str]:
    for word in argv:
        flag, _, value = word.partition("=")
        if flag == "--on" and ":" in value:
            yield "--on=ssh:CLIENT,SERVER" if value.lower().startswith("ssh") else "--on=slurm"
        elif flag in _REPLACED and value:
            yield f"{flag}={_REPLACED[flag]}"
        elif not _OF_THE_SITE.match(word):
            yield word


def for_anyone(argvs: Iterable[Sequence[str]]) -> list[Block]:
    """Put placeholders for the user's paths and hosts, and say what goes in the place of each."""
    commands = [list(_for_anyone(argv)) for argv in argvs]
    text = " ".join(word for argv in commands for word in argv)
    meanings = {
        found[0]: meaning.format(*found.groups())
        for pattern, meaning in _PLACEHOLDERS.items()
        for found in re.finditer(pattern, text)
    }
    return [Commands(commands), *(Paragraph(f"{what}.", word) for word, what in meanings.items())]


def additions(header: Header, labels: Iterable[str]) -> list[list[str]]:
    """Give the commands that name these sides' versions."""
    sides = map(header.side, labels)
    used = dict.fromkeys(name for side in sides for name in (side.client, side.server))
    setups = [header.versions[name] for name in used]
    versions = [setup.version for setup in setups]
    return [_adding(setup, versions) for setup in setups if not setup.version.is_raw]


def _with_mixed_sides(header: Header, cell: Cell) -> tuple[Header, Cell]:
    """Put a mixed cell as a user would type it: an ordinary one, on sides such as A and A:B."""
    if not cell.on_base:
        return header, cell
    sides = [header.side_in(cell, side) for side in header.sides]
    return msgspec.structs.replace(header, sides=sides), cell.unmixed()


def measurement(header: Header, labels: Iterable[str], cell: Cell, gate: str | None) -> list[str]:
    """Give the command that repeats one cell on the versions of `additions`, with no config."""
    header, cell = _with_mixed_sides(header, cell)
    return _measuring(header, [_as_named(header.side(label)) for label in labels], cell, gate)


def repetition(header: Header, labels: list[str], cell_id: str, gate: str | None) -> list[str]:
    """Give the command that repeats one cell, for the user who made the run."""
    cell = next(cell for cell in header.matrix() if cell.id == cell_id)
    header, cell = _with_mixed_sides(header, cell)
    return _measuring(header, as_typed(header, labels), cell, gate)
