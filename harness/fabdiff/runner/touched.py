"""The cells that check a patch: a few of each provider whose sources it touches."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import Value
from fabdiff.model.cells import Cell, expand
from fabdiff.model.settings import Settings
from fabdiff.model.version import Version
from fabdiff.versions.build_tree import working_files
from fabdiff.versions.diffs import functions_between
from fabdiff.versions.git import Repository
from fabdiff.versions.sources import split_git

_WITHOUT_A_NIC = ("shm", "tcp", "tcp;ofi_rxm", "udp;ofi_rxd")
_PROVIDERS_BY_FOLDER = {
    "prov/shm/": ("shm",),
    "prov/tcp/": ("tcp",),
    "prov/rxm/": ("tcp;ofi_rxm",),
    "prov/rxd/": ("udp;ofi_rxd",),
    "prov/udp/": ("udp;ofi_rxd",),
    "prov/verbs/": ("verbs",),
    **dict.fromkeys(("prov/util/", "src/", "include/"), _WITHOUT_A_NIC),
}
# Between them these take a small, a middling and a large message through each kind of operation.
_OF_ANY_ENDPOINT: tuple[dict[str, Value], ...] = (
    {"workload": "pingpong"},
    {"workload": "pingpong", "inject": "on"},
    {"workload": "write", "size": 4096},
    {"workload": "read", "size": 65536},
)
_OF_RDM: tuple[dict[str, Value], ...] = (
    {"workload": "tagged", "size": 4096},
    {"workload": "unexpected"},
    {"workload": "atomic", "size": 8},
)


def _place(version: Version) -> tuple[Repository, str] | None:
    """Give the repository and the commit of a version that came from one."""
    if version.commit:
        is_in_place = not version.build and not version.borrowed_headers
        path = Path(version.include_dir).parent if is_in_place else Path(version.source)
        return Repository(path), version.commit
    if version.source.startswith("git:") and version.origin:
        return Repository(Path(split_git(version.source[4:])[0])), version.origin
    return None


def _is_one_tree(base: Version, new: Version) -> bool:
    place = _place(base)
    return bool(place) and place == _place(new) and not (base.dirty or new.dirty)


def changed_functions(versions: Sequence[Version]) -> list[str]:
    """Name the functions that a patch changes, if the run has two versions of one repository."""
    with suppress(UsageError):  # A named version outlives its repository.
        before, after = _place(versions[0]), _place(versions[-1])
        if len(versions) == 2 and before and after and before[0] == after[0]:
            end = None if versions[1].dirty else after[1]
            names = functions_between(before[0], before[1], end)
            return sorted(name for name in names if not name.isupper())  # Those are macros.
    return []


def _changed_files(base: Version, new: Version) -> Iterator[str]:
    if not (place := _place(new)):
        return
    repository, commit = place
    if (before := _place(base)) and before[0] == repository:
        yield from repository.names("diff-tree", "-r", "--name-only", before[1], commit)
    if new.dirty:
        entries = repository.names("status", "--porcelain", "--no-renames", "--untracked-files=all")
        yield from {entry[3:] for entry in entries}.intersection(working_files(repository))


def _cells_of(provider: str, settings: Settings) -> list[Cell]:
    if "workload" in settings.axes:
        return expand({**settings.axes, "provider": [provider]}, settings.exclude)
    is_rdm = provider != "verbs"
    own = {"provider": provider, "wait": "spin", "endpoint": "rdm" if is_rdm else "msg"}
    probes = (*_OF_ANY_ENDPOINT, *(_OF_RDM if is_rdm else ()))
    return [
        cell
        for probe in probes
        if (provider, probe["workload"]) != ("tcp", "atomic")  # tcp leaves atomics to rxm
        for cell in expand({name: [v] for name, v in (own | probe).items()} | settings.axes)
        if not any(map(cell.matches, settings.exclude))
    ]


def cells_for_a_patch(versions: Sequence[Version], settings: Settings) -> list[Cell]:
    """List the cells, if the run checks a patch and the user named no provider."""
    is_a_check = settings.exact or any(version.commit for version in versions[1:])
    if "provider" in settings.axes or settings.survey or not is_a_check:
        return []
    try:
        files = [name for new in versions[1:] for name in _changed_files(versions[0], new)]
    except UsageError:  # A named version outlives its repository.
        return []
    providers = dict.fromkeys(
        provider
        for folder, of_folder in _PROVIDERS_BY_FOLDER.items()
        for provider in of_folder
        if any(name.startswith(folder) and name.endswith((".c", ".h")) for name in files)
    )
    if providers:
        logging.getLogger("fabdiff").warning(
            "Measuring what the diff touches: %s.", ", ".join(providers)
        )
    elif files and settings.exact:
        raise UsageError(
            "the diff touches no C file of shm, tcp, rxm, rxd or verbs, nor any that they share. "
            "Name a --provider to check it."
        )
    elif settings.exact and len(versions) == 2 and _is_one_tree(*versions):
        raise UsageError(
            "the versions have the same sources. Save your edits; or if they are committed, "
            "compare git:.@HEAD~1 with git:.@HEAD. Name a --provider to measure all the same."
        )
    cells = (cell for provider in providers for cell in _cells_of(provider, settings))
    return list({cell.id: cell for cell in cells}.values())
