"""What sets two versions apart, if both came from one repository."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.model.version import Version
from fabdiff.versions import recipe
from fabdiff.versions.build_tree import working_files
from fabdiff.versions.diffs import functions_between
from fabdiff.versions.git import Repository
from fabdiff.versions.sources import split_git


def _place(version: Version) -> tuple[Repository, str] | None:
    """Give the repository and the commit of a version that came from one."""
    if version.commit:
        is_in_place = not version.build and not version.borrowed_headers
        path = Path(version.include_dir).parent if is_in_place else Path(version.source)
        return Repository(path), version.commit
    if version.git_commit:
        return Repository(Path(split_git(version.source[4:])[0])), version.git_commit
    return None


def _ends(base: Version, new: Version) -> tuple[Repository, str, str] | None:
    """Give a repository that has both versions' commits, and those. They may be of two clones."""
    before, after = _place(base), _place(new)
    if not (before and after):
        return None
    for repository in (after[0], before[0]):
        with suppress(UsageError):  # A named version outlives its repository.
            return repository, repository.commit_of(before[1]), repository.commit_of(after[1])
    return None


def is_known(base: Version, new: Version) -> bool:
    return _ends(base, new) is not None


def is_empty(base: Version, new: Version) -> bool:
    """Say whether two versions have the same sources, command and settings."""
    ends = _ends(base, new)
    is_set_alike = (base.build, base.env, base.api) == (new.build, new.env, new.api)
    return ends is not None and is_set_alike and not changed_files(base, new)


def _edited_files(version: Version) -> set[str]:
    if version.dirty and (place := _place(version)):
        with suppress(UsageError):
            entries = place[0].names("status", "--porcelain", "--no-renames", "-uall")
            deleted = {entry[3:] for entry in entries if "D" in entry[:2]}
            return {entry[3:] for entry in entries} & {*working_files(place[0]), *deleted}
    return set()


def changed_files(base: Version, new: Version) -> set[str]:
    if base.origin == new.origin:
        return set()
    files = _edited_files(base) | _edited_files(new)
    if ends := _ends(base, new):
        files.update(ends[0].names("diff-tree", "-r", "--name-only", *ends[1:]))
    return files


def changed_functions(versions: Sequence[Version]) -> list[str]:
    """Name the functions that a patch changes, if the run has two versions of one repository."""
    if len(versions) != 2 or not (ends := _ends(*versions)):
        return []
    repository, before, after = ends
    names = functions_between(repository, before, None if versions[1].dirty else after)
    return sorted(name for name in names if not name.isupper())  # Those are macros.


def require_one_build_script(versions: Sequence[Version]) -> None:
    """Refuse a diff that changes the script which builds it, since each side runs its own copy."""
    for base, new in itertools.product(versions[:1], versions[1:]):
        if not (new.build and new.build == base.build and (ends := _ends(base, new))):
            continue
        scripts = recipe.scripts_among(ends[0].path, new.build) - recipe.LIBFABRICS_SCRIPTS
        if changed := sorted(scripts & changed_files(base, new)):
            raise UsageError(
                f'"{base.name}" and "{new.name}" were not built alike: each ran its own '
                f"{changed[0]}, which the diff changes. To build both with one script, name it "
                f"in --build by its full path, {ends[0].path / changed[0]}."
            )
