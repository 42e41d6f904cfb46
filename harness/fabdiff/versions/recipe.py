"""What a build depends on besides its sources: the files that it names, and the compiler."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.paths import expanded
from fabdiff.base.subprocesses import output_of
from fabdiff.versions import shell_words
from fabdiff.versions.registry import sha256_of

_COMPILER = re.compile(r"(.+-)?(g?cc|[gc]\+\+|clang(\+\+)?|ic[cx]|nvc|nvcc|hipcc)(-[\d.]+)?")
_COMPILERS_VARIABLES = (
    *("CC", "CXX", "CPP", "LD", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LIBS"),
    *("CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH", "CONFIG_SITE"),
)
# These say where or in which job a build runs, and would make every build differ from the last.
_INCIDENTAL_VARIABLE = re.compile(
    r"PREFIX|JOBS|PATH|(OLD)?PWD|HOME|USER|HOSTNAME|TMPDIR|TERM|_|(SLURM|CI|GITHUB|RUNNER)_\w+"
)
# These come with the distribution, and scripts such as autoreconf name hundreds of other files.
_SYSTEM_DIRS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/share")
# These belong to the sources, and differ from one release to the next.
LIBFABRICS_SCRIPTS = {"autogen.sh", "configure"}
_NO_FILES = ("/dev", "/proc", "/sys")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Recipe:
    """A build command, with the present state of all that it depends on."""

    command: str
    files: dict[Path, str]  # each one's SHA-256
    compilers: dict[str, str]  # what each says of its version
    variables: dict[str, str]

    @property
    def digests(self) -> dict[str, str]:
        """Give a digest of each part. A version keeps these, since they give away no secret."""
        return {
            "files": _digest(sorted(self.files.values())),
            "compiler": _digest(sorted(self.compilers.items())),
            "variables": _digest(sorted(self.variables.items())),
        }

    @property
    def key(self) -> str:
        return _digest((self.command, self.digests))


def _is_below(path: Path, directories: tuple[str, ...]) -> bool:
    return any(map(path.is_relative_to, directories))


def is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"#!" or path.suffix in (".sh", ".bash", ".py")


def _file_named(word: str, sources: Path | None) -> Path | None:
    """Find the file that a word names: by its full path, among the sources, or on PATH."""
    with suppress(OSError, RuntimeError, ValueError):  # Most words are no names of files.
        path = expanded(word)
        if not path.is_absolute() and sources and (sources / path).is_file():
            path = sources / path
        elif "/" not in word and (program := shutil.which(word)):
            path = Path(program)
        if path.is_absolute() and path.is_file() and os.access(path, os.R_OK):
            return None if _is_below(path, _NO_FILES) else path
    return None


class _Reader:
    """Gathers what a command names, and what the scripts among that run or read in turn."""

    def __init__(self, command: str, sources: Path | None = None) -> None:
        self._sources = sources
        self.files: set[Path] = set()
        self.compilers: set[Path] = set()
        self.variables = set(_COMPILERS_VARIABLES)
        self._written: set[Path] = set()
        self._read(command, None)
        self._read("cc; gcc", None)
        for name in ("CC", "CXX", "CONFIG_SITE"):
            self._read(os.environ.get(name, ""), None)
        self.files -= self._written

    def _read(self, text: str, script: Path | None) -> None:
        self.variables |= {found[1] or found[3] for found in shell_words.VARIABLE.finditer(text)}
        # The build gets a PREFIX and a PWD of its own.
        environment = {k: v for k, v in os.environ.items() if k not in ("PREFIX", "PWD")}
        for word in shell_words.words(text, environment, script):
            if not (path := _file_named(word.text, self._sources)):
                continue
            if word.is_written or path.suffix == ".log":
                self._written.add(path)
            elif path not in self.files:
                self._add(path, is_by_path="/" in word.text, is_in_command=script is None)

    def _add(self, path: Path, *, is_by_path: bool, is_in_command: bool) -> None:
        """Add a file, unless it is a mere tool such as make, or a system's file in a script."""
        if _COMPILER.fullmatch(path.name):
            self.compilers.add(path)
        is_systems = _is_below(path, _SYSTEM_DIRS)
        if (is_by_path or is_script(path)) and (is_in_command or not is_systems):
            self.files.add(path)
            if is_script(path) and not is_systems and path.name not in LIBFABRICS_SCRIPTS:
                self._read(path.read_text(errors="replace"), path)


def _versions_of(compilers: set[Path]) -> Iterator[tuple[str, str]]:
    for compiler in compilers:
        with suppress(UsageError):  # If the build needs this compiler, it will say what is wrong.
            banner = output_of([compiler, "--version"], problem="no version", timeout=60)
            yield compiler.name, banner.partition("\n")[0]


def of_command(command: str) -> Recipe:
    found = _Reader(command)
    names = (name for name in found.variables if not _INCIDENTAL_VARIABLE.fullmatch(name))
    return Recipe(
        command,
        files={path: sha256_of(path) for path in found.files},
        compilers=dict(_versions_of(found.compilers)),
        variables={name: os.environ[name] for name in names if name in os.environ},
    )


def scripts_among(sources: Path, command: str) -> set[str]:
    """Name the scripts that a command takes from the sources themselves."""
    outside = _Reader(command).files
    inside = (path for path in _Reader(command, sources).files - outside if is_script(path))
    return {os.path.relpath(path, sources) for path in inside if path.is_relative_to(sources)}


def changes_since(earlier: Recipe) -> list[str]:
    """Name each file and compiler that is no longer as it was."""
    now = of_command(earlier.command)
    files = (path for path, digest in earlier.files.items() if now.files.get(path) != digest)
    compilers = (
        name for name, text in now.compilers.items() if earlier.compilers.get(name) != text
    )
    return sorted([*map(str, {*files, *now.files.keys() - earlier.files.keys()}), *compilers])
