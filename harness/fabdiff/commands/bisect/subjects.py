"""What a bisect walks through: the commits of a repository, or versions that are installed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.revisions import GitHistory, Line, line_of_names
from fabdiff.model.run import Side
from fabdiff.model.version import Version
from fabdiff.versions import alike, builds, naming, recipe, registry, sources
from fabdiff.versions.diffs import functions_between
from fabdiff.versions.git import open_repository


@dataclass(frozen=True)
class Kept:
    """The half of a mixed pair that stays on one version, while the search moves the other."""

    role: Literal["client", "server"]
    version: str  # a named version, or a revision

    @property
    def flag(self) -> str:
        return f"--keep-{self.role}={self.version}"

    def side(self, moving: str, kept: str) -> Side:
        client, server = (kept, moving) if self.role == "client" else (moving, kept)
        return Side(client if client == server else f"{client}:{server}", client, server)


class Subject(Protocol):
    line: Line
    flags: list[str]  # the command-line flags that name this subject exactly

    def open(self, line: Line, position: int) -> Line | None: ...

    def name(self, revision: str) -> str: ...

    def title(self, revision: str) -> str: ...

    def suspects(self, before: str, after: str) -> list[str]: ...

    def touched(self, before: str, after: str) -> set[str] | None:
        """Name the functions whose source differs, if the source is at hand."""

    def needs_building(self, revision: str) -> bool: ...

    def version(self, revision: str) -> tuple[Version, float | None]:
        """Return a revision's version and its build's seconds, if any, or raise UsageError."""

    def named(self, text: str) -> Version:
        """Return the version that the user means by a revision or a version's name."""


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

    def named(self, text: str) -> Version:
        if text in registry.names():
            return sources.load_current(text)
        return self.version(self._repository.commit_of(text))[0]


class Installed:
    def __init__(self, texts: list[str], *, may_be_sources: bool = False) -> None:
        """The names in a run may be a stranger's, so only the user's own may be sources."""
        if len(texts) < 2 or len(set(texts)) < len(texts):
            raise UsageError("--versions needs two or more different names, in order, like a,b,c.")
        taken = {text: text for text in texts}
        self._versions: dict[str, Version] = {}
        for text in texts:
            if may_be_sources and naming.is_source(text):
                version = naming.load(text, naming.name_among(text, taken))
            else:
                version = sources.load_current(text)
            self._versions[version.name] = version
        alike.require(list(self._versions.values()))
        self._by_text = dict(zip(texts, self._versions.values(), strict=True))
        self.line = line_of_names(list(self._versions))
        self.flags = [f"--versions={','.join(texts)}"]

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

    def named(self, text: str) -> Version:
        return self._by_text.get(text) or sources.load_current(text)
