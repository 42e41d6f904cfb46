"""A patch's cells where it is timed, or the user names some: a few of each provider it touches."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import Value
from fabdiff.model.cells import Cell, expand
from fabdiff.model.providers import PROVIDERS, provider_of
from fabdiff.model.settings import Settings
from fabdiff.model.version import Version
from fabdiff.nodes.hardware import nic
from fabdiff.planning.patch.folders import SHARED_FOLDERS
from fabdiff.versions import patches

_SHARED_SOURCES = (*SHARED_FOLDERS, "configure.ac", "Makefile.am")
_SOURCE_SUFFIXES = (".c", ".h", ".S", ".in", ".m4", ".ac", ".am", ".include")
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


def _cells_of(provider: str, settings: Settings) -> list[Cell]:
    if "workload" in settings.axes:
        return expand({**settings.axes, "provider": [provider]}, settings.exclude)
    known = provider_of(provider)
    is_rdm = not known.is_plain_verbs
    own = {"provider": provider, "wait": "spin", "endpoint": "rdm" if is_rdm else "msg"}
    probes = (*_OF_ANY_ENDPOINT, *(_OF_RDM if is_rdm else ()))
    return [
        cell
        for probe in probes
        if known.has_atomics or probe["workload"] != "atomic"
        for cell in expand({name: [v] for name, v in (own | probe).items()} | settings.axes)
        if not any(map(cell.matches, settings.exclude))
    ]


def _providers_of(sources: Collection[str]) -> list[str]:
    """Name the providers that these files belong to. Shared ones run on all that need no NIC."""
    chosen = [p for p in PROVIDERS if any(name.startswith(p.folders) for name in sources)]
    if any(name.startswith(_SHARED_SOURCES) for name in sources):
        chosen += [p for p in PROVIDERS if p.folders and not p.drives_a_nic]
    return list(dict.fromkeys(provider.name for provider in chosen))


def _folders_out_of_reach(sources: Collection[str], settings: Settings) -> list[str]:
    """List the providers' folders that the diff touches, and whose code no chosen cell can run."""
    folders = {f"prov/{name.split('/')[1]}/" for name in sources if name.startswith("prov/")}
    may_have_a_nic = settings.on.lower() != "local" or any(Path(nic.DEVICES).glob("*"))
    usable = (provider for provider in PROVIDERS if may_have_a_nic or not provider.drives_a_nic)
    known = {*SHARED_FOLDERS, *(folder for provider in usable for folder in provider.folders)}
    return sorted(folder.rstrip("/") for folder in folders - known)


def _require_in_reach(sources: Collection[str], settings: Settings) -> None:
    if not (folders := _folders_out_of_reach(sources, settings)):
        return
    fixes = ["Name a --provider that runs that code, on nodes that have it."]
    if any(p.uses_verbs and f"{f}/" in p.folders for p in PROVIDERS for f in folders):
        fixes.append("For verbs with no NIC, add --on lab.")
    others = [name for name in sources if not name.startswith(tuple(f"{f}/" for f in folders))]
    if providers := ",".join(_providers_of(others)):
        fixes.append(
            f"To check only the rest, give --provider '{providers}' --workload pingpong,write,read."
        )
    raise UsageError(
        f"the diff touches {', '.join(folders)}, which this check would not run. {' '.join(fixes)}"
    )


def _require_a_reason_to_measure(files: Collection[str], settings: Settings) -> None:
    """Refuse a diff without sources, unless a file among the shared ones may act as one."""
    if settings.exact or not any(name.startswith(SHARED_FOLDERS) for name in files):
        raise UsageError(
            "the diff touches no source of a provider, nor any that they share. "
            "Name a --provider to measure all the same."
        )
    _say("The diff touches only shared files that are no C sources, so any provider will do.")


def _say(text: str) -> None:
    logging.getLogger("fabdiff").warning("%s", text)


def cells_for_a_patch(versions: Sequence[Version], settings: Settings) -> list[Cell]:
    """List the cells, if the run checks a patch and the user named no provider."""
    if "provider" in settings.axes:
        return []
    base, *others = versions
    if not (files := {name for new in others for name in patches.changed_files(base, new)}):
        is_a_check = settings.exact or any(version.commit for version in versions)
        if is_a_check and len(others) == 1 and patches.is_empty(base, others[0]):
            raise UsageError(
                "the versions have the same sources. Save your edits; or if they are committed, "
                "compare git:.@HEAD~1 with git:.@HEAD. Name a --provider to measure all the same."
            )
        if any(not patches.is_known(base, new) for new in others if new.commit or new.git_commit):
            _say("No diff between these versions is at hand, so it cannot choose the providers.")
        return []
    sources = [name for name in files if name.endswith(_SOURCE_SUFFIXES)]
    _require_in_reach(sources, settings)
    if not (providers := _providers_of(sources)):
        _require_a_reason_to_measure(files, settings)
        return []
    cells = {cell.id: cell for provider in providers for cell in _cells_of(provider, settings)}
    if not cells:
        raise UsageError(
            f"every cell of {', '.join(providers)}, which the diff touches, is excluded. "
            "Remove an [[exclude]], or name a --provider."
        )
    _say(f"Measuring what the diff touches: {', '.join(providers)}.")
    return list(cells.values())
