"""A version: a named libfabric install, with environment variables."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.model.privacy import Command, FilePath, Name, Public, Variables

VERSION_FORMAT = 1
RAW = "raw"
VERSION_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A version as a user asks for it."""

    source: str
    env: dict[str, str] = {}
    api: str | None = None
    own_rdma_core: bool = False
    build: str | None = None


class Version(msgspec.Struct, frozen=True, kw_only=True):
    format: int = VERSION_FORMAT
    name: Name
    source: Annotated[str, "source"]
    release: Public
    library: FilePath  # as the install names it; `sha256` pins what that leads to
    sha256: Public
    # Its identity on any machine: a commit, a digest of its sources or library, or conda's build.
    origin: Public | None = None
    build: Command | None = None  # the user's command, if it was built from source
    # Digests of the files, compiler and variables that the command used; 0.1.0 recorded none.
    built_with: dict[Public, Public] | None = None
    include_dir: FilePath
    borrowed_headers: Public | None = None  # their release, if the install has none
    search_dirs: list[FilePath] = []  # where the libraries that it needs are found
    env: Variables = {}
    api: Public | None = None
    own_rdma_core: bool = False
    # The SHA-256 of each provider plug-in, by file name; null if an older fabdiff pinned it.
    plugins: dict[Public, Public] | None = None
    commit: Public | None = None  # the HEAD of a working tree
    dirty: bool = False  # that tree had uncommitted changes

    def is_pinned_as(self, other: "Version") -> bool:
        """Compare two versions, ignoring plug-ins if one of them never recorded any."""
        if self.plugins is None or other.plugins is None:
            return msgspec.structs.replace(self, plugins=other.plugins) == other
        return self == other

    @property
    def identity(self) -> object:
        """Versions of one identity measure alike, whatever their names and paths."""
        return self.sha256, self.plugins or {}, self.env, self.api

    @property
    def request(self) -> object:
        """What the user asked for, whichever build came of it."""
        return self.source, self.origin, self.build, self.env, self.api, self.own_rdma_core

    @property
    def git_commit(self) -> str | None:
        return self.origin if self.source.startswith("git:") else None

    @property
    def is_raw(self) -> bool:
        return self.release == RAW

    def as_raw(self) -> "Version":
        """Return the floor, which borrows this version's benchmark but bypasses libfabric."""
        return msgspec.structs.replace(
            self,
            name=RAW,
            source=RAW,
            release=RAW,
            origin=RAW,
            env={},
            api=None,
            borrowed_headers=None,
            build=None,
            built_with=None,
            commit=None,
            dirty=False,
        )


def check_name(name: str) -> None:
    if not VERSION_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a version. Use up to 64 ASCII letters, digits and . _ + -, "
            "starting with a letter or digit."
        )


def name_for(source: str) -> str:
    """Make up a name for a source that was given none. It shows no more of a path than its end."""
    if source.rstrip("/") == ".":
        return "working-tree"
    if source.lower().startswith("git:"):
        end = f"git-{source.rpartition('@')[2][:20]}"
    elif source.lower().startswith("module:"):
        end = f"module-{source.partition(':')[2]}"
    else:
        end = source.rstrip("/").rpartition("/")[2]
    return re.sub(r"[^A-Za-z0-9._+]+", "-", end).lstrip("._+-")[:56] or "prefix"


def parse_env(assignments: Iterable[str]) -> dict[str, str]:
    env = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if (
            not equals
            or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
            or not value.isprintable()
        ):
            raise UsageError(f"--env {assignment!r}: write it as NAME=VALUE, on one line.")
        env[name] = value
    return env
