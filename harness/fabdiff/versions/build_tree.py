"""A checkout that is kept from one build to the next, so that make does only what has changed.

It is in the cache, and borrows the objects of the user's repository. git moves it between commits
and states of the user's working tree, and rewrites only the files whose content differs.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.store.directory import BISECT_FILE, HEADER_FILE
from fabdiff.versions.git import Repository
from fabdiff.versions.recipe import Recipe, scripts_among
from fabdiff.versions.registry import sha256_of

# An untracked directory with one of these holds a run or a build, and no sources.
_MARKS = (HEADER_FILE, BISECT_FILE, "config.status", "CMakeCache.txt")
_PRODUCTS = (".o", ".lo", ".a", ".la", ".so", ".Plo", ".Po")
_OF_THE_BUILD_SYSTEM = ("Makefile", ".am", ".include", ".ac", ".m4")


def _directory() -> Path:
    return paths.cache_home() / "trees"


def working_files(repository: Repository) -> list[str]:
    """List the files that git tracks, and those that it would add."""
    others = repository.names("ls-files", "--others", "--exclude-standard")
    marks = (repository.path / name for name in others)
    marked = {mark.parent for mark in marks if mark.name in _MARKS} | {
        mark.parent for name in _MARKS[2:] for mark in repository.path.glob(f"*/{name}")
    }
    marked |= {paths.data_home(), paths.cache_home()}
    marked.discard(repository.path)
    return repository.names("ls-files") + [
        name
        for name in others
        if not name.endswith(("/", *_PRODUCTS))
        and marked.isdisjoint((repository.path / name).parents)
    ]


def _left_out_by_sparse_checkout(repository: Repository) -> dict[str, str]:
    """Map each file that is absent, though not deleted, to its entry in git's index."""
    listed = repository.names("ls-files", "-t", "--stage")
    entries = {line.partition("\t")[2]: line[2:] for line in listed if line.startswith("S ")}
    return {name: entry for name, entry in entries.items() if not (repository.path / name).exists()}


class BuildTree:
    def __init__(self, directory: Path, repository: Repository) -> None:
        self._repository = repository
        self._clone = Repository(directory / "source")
        self.source = self._clone.path
        # configure remembers its prefix, so each build installs here, and is then moved.
        self.prefix = directory / "prefix"
        self._stamp = directory / "built-with"

    def _require(self, commit: str) -> None:
        if (self.source / ".git").is_dir():
            self._repository.fetch_files(commit)  # A failure here is no reason to lose the tree.
            with suppress(UsageError, OSError):
                # The lock on the tree shows that whoever left git's own lock has died.
                (self.source / ".git/index.lock").unlink(missing_ok=True)
                self._repository.lend_to(self._clone)
                self._clone.git("cat-file", "-e", f"{commit}^{{tree}}")
                return
        shutil.rmtree(self.source, ignore_errors=True)
        self._repository.check_out(commit, self.source)

    def snapshot(self, commit: str) -> str:
        """Store the user's working tree, whose HEAD is `commit`, and return its tree's hash."""
        self._require(commit)
        # With an empty index git reads every file, and trusts no timestamp.
        (index := self.source / ".git/snapshot").unlink(missing_ok=True)
        hidden = _left_out_by_sparse_checkout(self._repository)
        present = [name for name in working_files(self._repository) if name not in hidden]
        for arguments, names in (
            (("update-index", "-z", "--index-info"), list(hidden.values())),
            (("update-index", "--add", "--remove", "-z", "--stdin"), present),
            (("write-tree",), []),
        ):
            answer = output_of(
                ["git", f"--git-dir={self.source / '.git'}", "--work-tree=.", *arguments],
                problem=f"cannot read the working tree in {self._repository.path}",
                env={"GIT_INDEX_FILE": str(index)},
                cwd=self._repository.path,
                stdin="".join(f"{name}\0" for name in names),
            )
        return answer.strip()

    def is_used(self) -> bool:
        """Say whether an earlier build has left anything here."""
        return bool(self._clone.git("ls-files", "--others", "--directory"))

    def move_to(self, commit: str, tree: str) -> None:
        self._require(commit)
        changed = self._clone.names("diff-index", "--cached", "--name-only", tree)
        self._clone.move_to(commit, tree)
        knows_headers = next(self.source.rglob("*.Plo"), None)
        # make never sees a change of flags, and may miss a header's without automake's lists.
        unseen = _OF_THE_BUILD_SYSTEM if knows_headers else (*_OF_THE_BUILD_SYSTEM, ".h")
        if any(name.endswith(unseen) for name in changed):
            for name in self._clone.names("ls-files", "*.c"):
                with suppress(OSError):
                    os.utime(self.source / name)

    def prepare_for(self, recipe: Recipe) -> None:
        """Clean the tree if its objects were built in another way, which make would not notice."""
        scripts = scripts_among(self.source, recipe.command) & {*self._clone.names("ls-files")}
        stamp = " ".join([recipe.key, *(sha256_of(self.source / name) for name in sorted(scripts))])
        if not self._stamp.exists() or self._stamp.read_text() != stamp:
            self.clean()
            self._stamp.write_text(stamp)

    def clean(self) -> None:
        self._clone.git("clean", "-ffdxq")
        self._clone.git("checkout-index", "--force", "--all", "--index")

    def move_install_to(self, target: Path) -> None:
        for link in filter(Path.is_symlink, self.prefix.rglob("*")):
            if (to := link.readlink()).is_relative_to(self.prefix):
                link.unlink()
                link.symlink_to(target / to.relative_to(self.prefix))
        shutil.move(self.prefix, target)


@contextmanager
def held(repository: Repository, command: str) -> Iterator[BuildTree]:
    """Give the tree of this repository and command, once no other process is using it."""
    key = hashlib.sha256(os.fsencode(f"{repository.path}\0{command}")).hexdigest()[:16]
    with paths.held(_directory() / key) as directory:
        directory.mkdir(exist_ok=True)
        yield BuildTree(directory, repository)


def prune() -> None:
    for directory in filter(Path.is_dir, _directory().glob("*")):
        paths.remove_unless_busy(directory)
