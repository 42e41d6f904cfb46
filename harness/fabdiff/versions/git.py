"""Reading a user's git repository. Nothing here writes to it."""

from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of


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
        return self.git(
            *("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"),
            problem=f'"{ref}" is not a commit in {self.path}',
            fix="Check the name, or fetch it first.",
        ).strip()

    def parents(self, *arguments: str) -> dict[str, list[str]]:
        """Map each commit that `git rev-list` gives, newest first, to its parents."""
        lines = self.git("rev-list", "--parents", *arguments, "--").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def subject(self, commit: str) -> str:
        return self.git("log", "-1", "--no-show-signature", "--format=%s", commit, "--").strip()

    def check_out(self, commit: str, target: Path) -> None:
        """Check out into a shared clone, since a worktree would be recorded in the original."""
        self.git("clone", "--quiet", "--shared", "--no-checkout", "--", ".", str(target))
        Repository(target).git("checkout", "--quiet", "--detach", commit)


def open_repository(path: Path) -> Repository:
    if not (path := path.expanduser().absolute()).is_dir():
        raise UsageError(f"{path} is not a directory. Name a clone of libfabric.")
    found = Repository(path)
    fix = "Name a clone of libfabric."
    if not found.git(
        "rev-parse", "--show-prefix", problem=f"{path} is not a git repository", fix=fix
    ).strip():
        return found
    return Repository(Path(found.git("rev-parse", "--show-toplevel").removesuffix("\n")))
