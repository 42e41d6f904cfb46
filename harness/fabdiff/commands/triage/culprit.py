"""The commit that brought a finding, and whether the main branch still has it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.bisect.candidates import Commits
from fabdiff.commands.bisect.result import BisectResult
from fabdiff.commands.triage.case import Case
from fabdiff.commands.triage.measuring import Work, repeating, search_through
from fabdiff.model.providers import provider_of
from fabdiff.model.version import Version
from fabdiff.versions import builds
from fabdiff.versions.git import Repository, open_repository

_MAIN = ("origin/main", "main", "origin/master", "master")


@dataclass(frozen=True)
class Sources:
    repository: Path
    build: str
    on_build: Callable[[float], None]  # it is told each build's seconds


class _TimedCommits(Commits):
    def __init__(self, sources: Sources, ends: tuple[str, str], paths: list[str]) -> None:
        super().__init__(sources.repository, *ends, sources.build, paths, builds.DEFAULT_TIMEOUT)
        self._on_build = sources.on_build

    def version(self, revision: str) -> tuple[Version, float | None]:
        is_new = self.needs_building(revision)
        version, seconds = super().version(revision)
        self._on_build((seconds or 0) if is_new else 0)
        return version, seconds


def _first_commit(repository: Repository, *refs: str | None) -> str | None:
    for ref in filter(None, refs):
        with suppress(UsageError):
            return repository.commit_of(ref)
    return None


def _end(repository: Repository, version: Version, release: str | None) -> str:
    """Take a release's tag, or the version's own commit if it is that end."""
    is_own = release in (None, version.release)
    own = (version.git_commit or version.commit) if is_own else None
    tag = f"v{release or version.release}"
    if not (commit := _first_commit(repository, own, tag)):
        raise FabdiffError(f"the repository has no tag {tag}; fetch its tags")
    return commit


def _paths(case: Case) -> list[str]:
    """Give the folders of the provider's layers."""
    layers = (case.provider or "").split(";") if case.provider else ()
    own = [f"prov/{layer.removeprefix('ofi_')}/" for layer in layers]
    return list(dict.fromkeys([*provider_of(case.provider).folders, *own]))


def _bisect(
    case: Case, work: Work, sources: Sources, ends: tuple[str, str], paths: list[str]
) -> BisectResult:
    name = "-".join([*(end[:12] for end in ends), "provider" if paths else "all"])
    return search_through(_TimedCommits(sources, ends, paths), case, work.within(name))


def search(
    case: Case, work: Work, sources: Sources, releases: tuple[str | None, str | None]
) -> tuple[str, str]:
    """Give the culprit and its subject. Its provider's commits are searched first."""
    repository = open_repository(sources.repository)
    good, bad = (
        _end(repository, *end) for end in zip((case.good, case.bad), releases, strict=True)
    )
    ends, found = (good, bad), None
    if (paths := _paths(case)) and repository.git(
        "rev-list", "-1", f"{good}...{bad}", "--", *paths
    ):
        found = _bisect(case, work, sources, ends, paths)
        ends = found.range or ends
    if not found or (found.range and not found.culprit):
        found = _bisect(case, work, sources, ends, [])
    if found.culprit:
        return found.culprit, repository.subject(found.culprit)
    if found.range:
        raise FabdiffError(f"it lies between {found.range[0][:12]} and {found.range[1][:12]}")
    raise FabdiffError(f"in builds of the sources, {found.reason}")


def main_has_it(case: Case, work: Work, sources: Sources, culprit: str) -> bool:
    """Compare main with the culprit's parent, since packages are built in another way."""
    repository = open_repository(sources.repository)
    if not (main := _first_commit(repository, *_MAIN)):
        raise FabdiffError("the repository has no branch main")
    if main == culprit:
        return True
    parent = repository.commit_of(f"{culprit}^")
    commits = _TimedCommits(sources, (parent, culprit), [])
    work.require_time()
    good, bad, latest = (commits.version(commit)[0] for commit in (parent, culprit, main))
    with repeating(case.between(good, bad), work.within(f"main-{main[:12]}")) as repeater:
        return not repeater.is_rid_of_it(latest, "main")
