"""What a bisect walks through: the commits of a repository, or versions that are installed."""

from pathlib import Path
from typing import Protocol

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.revisions import GitHistory, Line, line_of_names
from fabdiff.model.version import Version
from fabdiff.versions import builds, naming, sources
from fabdiff.versions.diffs import functions_between
from fabdiff.versions.git import open_repository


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


class Commits:
    def __init__(
        self, repo: Path, good: str, bad: str, command: str, paths: list[str], timeout: float
    ) -> None:
        self._repository = open_repository(repo)
        self._command, self._timeout = command, timeout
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
        return not builds.is_cached(builds.of_commit(self._repository, revision), self._command)

    def version(self, revision: str) -> tuple[Version, float | None]:
        source = builds.of_commit(self._repository, revision)
        install, seconds = builds.ensure(source, self._command, self._timeout, reuse=True)
        version = sources.pin(
            self.name(revision), f"git:{self._repository.path}@{revision}", install
        )
        return msgspec.structs.replace(version, origin=revision, build=self._command), seconds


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
