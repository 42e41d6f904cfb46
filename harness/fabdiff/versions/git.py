"""Reading a user's git repository. It changes only where a partial clone fetches what it lacks."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.paths import expanded
from fabdiff.base.subprocesses import output_of

UNSHALLOW = "Run `git fetch --unshallow --tags` in it."
_SHA256_DIGITS = 64


@dataclass(frozen=True)
class Repository:
    path: Path

    def git(self, *arguments: str, problem: str = "", fix: str = "", stdin: str = "") -> str:
        return output_of(
            ["git", "--no-optional-locks", "-C", self.path, *arguments],
            problem=problem or f"git {arguments[0]} failed in {self.path}",
            fix=fix,
            stdin=stdin,
        )

    def names(self, command: str, *arguments: str) -> list[str]:
        return self.git(command, "-z", *arguments).split("\0")[:-1]

    def commit_of(self, ref: str) -> str:
        try:
            return self.git(
                *("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"),
                problem=f'"{ref}" is not a commit in {self.path}',
            ).strip()
        except UsageError as error:
            fix = "Check the name, or fetch it first."
            if self.is_shallow():
                fix += f" The clone is shallow, and so lacks older commits. {UNSHALLOW}"
            raise UsageError(f"{error}\n{fix}") from None

    def _own_file(self, name: str) -> Path:
        return self.path / self.git("rev-parse", "--git-path", name).removesuffix("\n")

    def is_shallow(self) -> bool:
        return self._own_file("shallow").exists()

    def parents(self, *arguments: str) -> dict[str, list[str]]:
        """Map each commit that `git rev-list` gives, newest first, to its parents."""
        lines = self.git("rev-list", "--parents", *arguments, "--").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def subject(self, commit: str) -> str:
        return self.git("log", "-1", "--no-show-signature", "--format=%s", commit, "--").strip()

    def fetch_files(self, commit: str) -> None:
        """Have a partial clone fetch a commit's files, since its borrowers cannot."""
        objects = self.git("rev-list", "--objects", "--no-walk", "--missing=print", commit, "--")
        if "\n?" in objects:
            nothing = self.git("hash-object", "-t", "tree", "--stdin").strip()
            # A diff asks for all that it lacks at once, where other commands ask file by file.
            self.git(
                *("diff-tree", "-r", "--shortstat", nothing, commit),
                problem=f"{self.path} lacks files of {commit[:12]}, and cannot fetch them",
                fix="Run where it can reach its remote, or clone again without --filter.",
            )

    def lend_to(self, borrower: "Repository") -> None:
        """Let another repository read this one's objects in place.

        `git clone --shared` would share nothing of a shallow clone, and a worktree would be
        recorded in the original.
        """
        objects = os.fsencode(self._own_file("objects").absolute())
        (borrower.path / ".git/objects/info/alternates").write_bytes(objects + b"\n")
        (borrower.path / ".git/shallow").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(self._own_file("shallow"), borrower.path / ".git/shallow")

    def move_to(self, commit: str, tree: str) -> None:
        """Check out a tree, with `commit` as HEAD. `git checkout` would pass with files missing."""
        self.git("read-tree", "--reset", "-u", tree)
        self.git("update-ref", "--no-deref", "HEAD", commit)

    def check_out(self, commit: str, target: Path) -> None:
        """Check out into a new repository. It has the tags too, for a build's `git describe`."""
        self.fetch_files(commit)
        hashing = ["--object-format=sha256"] if len(commit) == _SHA256_DIGITS else []
        self.git("init", "--quiet", *hashing, "--", str(target))
        self.lend_to(clone := Repository(target))
        tags = self.git("for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags")
        clone.git("update-ref", "--stdin", stdin=tags)
        clone.move_to(commit, commit)


def open_repository(path: Path) -> Repository:
    if not (path := expanded(path).absolute()).is_dir():
        raise UsageError(f"{path} is not a directory. Name a clone of libfabric.")
    found = Repository(path)
    fix = "Name a clone of libfabric."
    if not found.git(
        "rev-parse", "--show-prefix", problem=f"{path} is not a git repository", fix=fix
    ).strip():
        return found
    return Repository(Path(found.git("rev-parse", "--show-toplevel").removesuffix("\n")))
