"""What sets two versions apart, if both came from one repository."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.paths import expanded
from fabdiff.model.version import Version
from fabdiff.versions import naming, recipe, working_tree
from fabdiff.versions.build_tree import working_files
from fabdiff.versions.diffs import C_SUFFIXES, FileDiff
from fabdiff.versions.git import Repository, open_repository
from fabdiff.versions.sources import split_git

_INCLUDED = re.compile(r'#\s*include\s*["<](?:.*/)?([^/">]+)[">]')


@dataclass(frozen=True)
class _Place:
    repository: Repository
    commit: str
    has_edits: bool = False  # those of the repository's working tree

    @cached_property
    def edited_files(self) -> set[str]:
        if self.has_edits:
            with suppress(UsageError):
                entries = self.repository.names("status", "--porcelain", "--no-renames", "-uall")
                deleted = {entry[3:] for entry in entries if "D" in entry[:2]}
                kept = {*working_files(self.repository), *deleted}
                return {entry[3:] for entry in entries} & kept
        return set()

    def text_of(self, name: str) -> str:
        """Give a file's text, which is empty if there is no such file."""
        if self.has_edits and name in self.edited_files:
            path = self.repository.path / name
            return path.read_text(errors="replace") if path.is_file() else ""
        if not self.repository.git("ls-tree", self.commit, "--", f":(literal){name}"):
            return ""
        return self.repository.git("cat-file", "blob", f"{self.commit}:{name}")

    def including_texts(self) -> Iterator[tuple[str, str]]:
        """Yield the names of C files, each with some text of its own that has its #includes."""
        grep = ("grep", "-zI", "--no-color", "--no-line-number", "--no-column", "-e", "include")
        with suppress(UsageError):  # git fails if it finds none.
            found = self.repository.git(*grep, self.commit, "--", "*.[ch]")
            yield from re.findall(r"^\w+:(.*)\0(.*)", found, re.MULTILINE)
        edited = (name for name in self.edited_files if name.endswith(C_SUFFIXES))
        yield from ((name, self.text_of(name)) for name in edited)


def _place_of(version: Version) -> _Place | None:
    if version.commit:
        is_in_place = not version.build and not version.borrowed_headers
        path = Path(version.include_dir).parent if is_in_place else Path(version.source)
        return _Place(Repository(path), version.commit, version.dirty)
    if version.git_commit:
        return _Place(Repository(Path(split_git(version.source[4:])[0])), version.git_commit)
    return None


def _place_named(text: str) -> _Place | None:
    if not naming.is_source(text) or naming.halves_of(text)[1:]:
        return None
    if text.lower().startswith("git:"):
        directory, ref = split_git(text[4:])
        repository = open_repository(Path(directory))
        return _Place(repository, repository.commit_of(ref))
    if working_tree.is_repository(path := expanded(text).absolute()):
        return _Place(Repository(path), Repository(path).commit_of("HEAD"), has_edits=True)
    return None


def _holder(before: _Place | None, after: _Place | None) -> Repository | None:
    """Give a repository that has both commits. They may be of two clones."""
    if before and after:
        for repository in (after.repository, before.repository):
            with suppress(UsageError):  # A named version outlives its repository.
                repository.commit_of(before.commit)
                repository.commit_of(after.commit)
                return repository
    return None


def _files_between(before: _Place | None, after: _Place | None) -> set[str]:
    files = {name for place in (before, after) if place for name in place.edited_files}
    if before and after and (repository := _holder(before, after)):
        files.update(
            repository.names("diff-tree", "-r", "--name-only", before.commit, after.commit)
        )
    return files


def is_known(base: Version, new: Version) -> bool:
    return _holder(_place_of(base), _place_of(new)) is not None


def are_set_alike(base: Version, new: Version) -> bool:
    return (base.build, base.env, base.api) == (new.build, new.env, new.api)


def is_empty(base: Version, new: Version) -> bool:
    """Say whether two versions have the same sources, command and settings."""
    return is_known(base, new) and are_set_alike(base, new) and not changed_files(base, new)


def changed_files(base: Version, new: Version) -> set[str]:
    return set() if base.origin == new.origin else _files_between(_place_of(base), _place_of(new))


def files_between_sources(base: str, new: str) -> set[str]:
    """List the files in which two sources of one repository differ, before either is built."""
    before, after = _place_named(base), _place_named(new)
    return _files_between(before, after) if _holder(before, after) else set()


def diffs_of(base: Version, new: Version, names: Sequence[str]) -> list[FileDiff]:
    places = [place for version in (base, new) if (place := _place_of(version))]
    return [FileDiff(name, *(place.text_of(name) for place in places)) for name in names]


def includers_by_header(base: Version, new: Version) -> dict[str, set[str]]:
    """List, by a header's bare name, the files that include it in either version."""
    found = defaultdict(set)
    for place in filter(None, map(_place_of, (base, new))):
        for name, text in place.including_texts():
            for header in _INCLUDED.findall(text):
                found[header].add(name)
    return found


def functions_between(repository: Repository, before: str, after: str) -> set[str]:
    """Name the C functions in which two commits differ."""
    old, new = _Place(repository, before), _Place(repository, after)
    names = (name for name in _files_between(old, new) if name.endswith(C_SUFFIXES))
    diffs = (FileDiff(name, old.text_of(name), new.text_of(name)) for name in names)
    return {function.name for diff in diffs for own in diff.functions for function in own}


def require_one_build_script(versions: Sequence[Version]) -> None:
    """Refuse a diff that changes the script which builds it, since each side runs its own copy."""
    for base, new in itertools.product(versions[:1], versions[1:]):
        repository = _holder(_place_of(base), _place_of(new))
        if not (new.build and new.build == base.build and repository):
            continue
        scripts = recipe.scripts_among(repository.path, new.build) - recipe.LIBFABRICS_SCRIPTS
        if changed := sorted(scripts & changed_files(base, new)):
            raise UsageError(
                f'"{base.name}" and "{new.name}" were not built alike: each ran its own '
                f"{changed[0]}, which the diff changes. To build both with one script, name it "
                f"in --build by its full path, {repository.path / changed[0]}."
            )
