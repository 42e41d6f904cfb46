"""What a search walks through: the commits of a repository, or any list of versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from fabdiff.base.errors import UsageError
from fabdiff.base.paths import expanded
from fabdiff.commands.bisect.revisions import GitHistory, Line, line_of_names
from fabdiff.model.experiment import Side
from fabdiff.model.version import Version
from fabdiff.versions import alike, builds, naming, recipe, registry, sources
from fabdiff.versions.git import open_repository
from fabdiff.versions.patches import functions_between


@dataclass(frozen=True)
class Kept:
    """The half of a mixed pair that stays on one version, while the search moves the other."""

    role: Literal["client", "server"]
    version: str  # a named version, or a revision
    may_be_a_source: bool = False  # the user typed it; a run's names may be a stranger's
    pinned: Version | None = None  # if it has been found already

    @property
    def is_a_source(self) -> bool:
        """Tell a source from a revision such as origin/main, which looks like a path."""
        text = self.version
        is_there = "/" not in text or ":" in text or expanded(text).exists()
        return self.may_be_a_source and is_there and naming.is_source(text)

    @property
    def flag(self) -> str:
        return f"--keep-{self.role}={self.version}"

    def side(self, moving: str, kept: str) -> Side:
        client, server = (kept, moving) if self.role == "client" else (moving, kept)
        return Side(client if client == server else f"{client}:{server}", client, server)


class Candidates(Protocol):
    line: Line
    flags: list[str]  # the command-line flags that name these candidates exactly

    def open(self, line: Line, position: int) -> Line | None: ...

    def name(self, revision: str) -> str: ...

    def title(self, revision: str) -> str: ...

    def suspects(self, before: str, after: str) -> list[str]: ...

    def touched(self, before: str, after: str) -> set[str] | None:
        """Name the functions whose source differs, if the source is at hand."""

    def needs_building(self, revision: str) -> bool: ...

    def version(self, revision: str) -> tuple[Version, float | None]:
        """Return a revision's version and its build's seconds, if any, or raise UsageError."""

    def version_of(self, kept: Kept) -> Version: ...


class Commits:
    def __init__(
        self, repo: Path, good: str, bad: str, command: str, paths: list[str], timeout: float
    ) -> None:
        self._repository = open_repository(repo)
        self._recipe, self._timeout = recipe.of_command(command), timeout
        self._first: Version | None = None
        good, bad = (self._repository.commit_of(ref) for ref in (good, bad))
        if good == bad:
            raise UsageError("--good and --bad are the same commit. Name two.")
        history = GitHistory(self._repository, paths)
        self.line, self.open = history.between(good, bad), history.open
        self.flags = [f"--repo={self._repository.path}", f"--good={good}", f"--bad={bad}"]
        self.flags += [f"--build={command}", *(f"--path={path}" for path in paths)]

    def name(self, revision: str) -> str:
        return revision[:12]

    def title(self, revision: str) -> str:
        return self._repository.subject(revision)

    def suspects(self, before: str, after: str) -> list[str]:
        return list(self._repository.parents("--reverse", f"{before}...{after}"))

    def touched(self, before: str, after: str) -> set[str] | None:
        return functions_between(self._repository, before, after)

    def needs_building(self, revision: str) -> bool:
        return not builds.is_cached(builds.of_commit(self._repository, revision), self._recipe)

    def version(self, revision: str) -> tuple[Version, float | None]:
        source = builds.of_commit(self._repository, revision)
        build = builds.ensure(source, self._recipe, self._timeout, reuse=True)
        version = sources.pin_build(self.name(revision), f"git:{source.path}@{revision}", build)
        self._first = self._first or version
        alike.require([self._first, version])
        return version, build.seconds

    def version_of(self, kept: Kept) -> Version:
        if kept.is_a_source:
            return naming.load(kept.version, build=self._recipe.command)
        if kept.version in registry.names():
            return sources.load_current(kept.version)
        return self.version(self._repository.commit_of(kept.version))[0]


class Listed:
    """Versions in order. They may differ in their release, their build or their variables."""

    def __init__(self, versions: Sequence[Version], flags: Sequence[str] = ()) -> None:
        alike.require(versions)
        self._versions = {version.name: version for version in versions}
        self.line, self.flags = line_of_names(list(self._versions)), list(flags)

    def open(self, line: Line, position: int) -> Line | None:
        return None

    def name(self, revision: str) -> str:
        return revision

    def title(self, revision: str) -> str:
        return f"libfabric {self._versions[revision].release}"

    def suspects(self, before: str, after: str) -> list[str]:
        names = list(self._versions)
        return names[names.index(before) + 1 : names.index(after) + 1]

    def touched(self, before: str, after: str) -> set[str] | None:
        return None

    def needs_building(self, revision: str) -> bool:
        return False

    def version(self, revision: str) -> tuple[Version, float | None]:
        return self._versions[revision], None

    def version_of(self, kept: Kept) -> Version:
        if kept.is_a_source:
            return naming.load(kept.version)
        return self._versions.get(kept.version) or sources.load_current(kept.version)


def installed(texts: list[str], *, may_be_sources: bool = False) -> Listed:
    """Load versions by name. A run's names may be a stranger's, so only the user's are sources."""
    if len(texts) < 2 or len(set(texts)) < len(texts):
        raise UsageError("--versions needs two or more different names, in order, like a,b,c.")
    taken = {text: text for text in texts}
    versions = [
        naming.load(text, naming.name_among(text, taken))
        if may_be_sources and naming.is_source(text)
        else sources.load_current(text)
        for text in texts
    ]
    return Listed(versions, [f"--versions={','.join(texts)}"])
