"""The libfabric of a module, under Lmod or Environment Modules.

The module is loaded in a child shell. What it adds to the environment there gives its library,
and the variables that the library needs.
"""

import dataclasses
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.nodes import site_variables
from fabdiff.versions.install import SONAME, Install, in_prefix, plugin_folders

Environment = dict[str, str]

_TIMEOUT = 120
# The module system writes names into shell code, and would take a leading - for an option.
_NAME = re.compile(r"\w[\w.+/@-]*", re.ASCII)
# This is what the shell function `module` does. The function itself does not reach a child.
_MODULE = 'code=$("$0" bash "$@") && eval "$code" >&2 && command -p env -0'
# With these variables, a module system remembers what is loaded.
_STATE = re.compile(r"LOADEDMODULES|_LMFILES_.*|_ModuleTable.*|__(LMOD|MODULES)_.*|MODULES_LM.*")
# These variables may lead to an install. Spack sets LIBFABRIC_ROOT, and EasyBuild EBROOTLIBFABRIC.
_POINTER = re.compile(
    r"(LD_LIBRARY_|LIBRARY_|PKG_CONFIG_|CMAKE_PREFIX_)?PATH|EBROOT.*|.*(ROOT|_HOME|DIR|_PREFIX)"
)
_BELOW_A_PREFIX = re.compile(r"(/(bin|share|lib(64|/[^/]*-linux-[^/]*)?))?(/pkgconfig)?$")
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


def _program() -> str:
    home = os.environ.get("MODULESHOME")
    candidates = (
        os.environ.get("LMOD_CMD"),
        os.environ.get("MODULES_CMD"),
        home and f"{home}/bin/modulecmd",  # Environment Modules 3 exports no command.
        "modulecmd",
    )
    for candidate in filter(None, candidates):
        if found := shutil.which(candidate):
            return found
    raise UsageError(
        "this shell has no module system: neither LMOD_CMD nor MODULES_CMD names a program. "
        "Set it up as a login shell does, with `. /etc/profile`, or name libfabric's prefix."
    )


def _module(env: Environment, *words: str) -> Environment:
    """Return the environment that `module WORDS` leaves."""
    argv = ["bash", "--norc", "-c", _MODULE, _program(), *words]
    command = " ".join(["module", *words])
    try:
        done = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=_TIMEOUT)
    except OSError as error:
        raise UsageError(f"`{command}` needs bash: {error.strerror}. Install it.") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"`{command}` did not finish in {_TIMEOUT} s. Try it by hand.") from None
    pairs = (os.fsdecode(entry).partition("=") for entry in done.stdout.split(b"\0")[:-1])
    after = {name: value for name, _, value in pairs}
    # Environment Modules 3 exits 0 from a load that failed.
    if done.returncode or (words[0] == "load" and not _added(env, after, "LOADEDMODULES")):
        # Lmod follows the cause with a page of advice.
        said = " ".join(done.stderr.decode(errors="replace").split()).partition("Please check")[0]
        raise UsageError(
            f"`{command}` failed: {said.strip()[:500] or 'it loaded nothing.'}\n"
            "Check the name with `module avail`, and first load any module that it requires."
        )
    return after


def _added(before: Environment, after: Environment, variable: str) -> list[str]:
    """List the entries that a variable such as PATH has gained."""
    known = {"", *before.get(variable, "").split(":")}
    return [entry for entry in after.get(variable, "").split(":") if entry not in known]


def _install_at(entry: str) -> Install | None:
    """Find the libfabric that an entry such as PREFIX/bin leads to, unless it is the system's."""
    prefix = Path(_BELOW_A_PREFIX.sub("", entry.rstrip("/"), count=1))
    with suppress(UsageError, OSError):
        if prefix.is_absolute() and prefix.resolve() not in _SYSTEM_PREFIXES:
            found = in_prefix(prefix)
            library = Path(entry, SONAME)
            return dataclasses.replace(found, library=library) if library.is_file() else found
    return None


def _starting_environment() -> Environment:
    """Leave out whatever a libfabric module may set, so that setting it again shows as a change."""
    env = {}
    for name, value in os.environ.items():
        if _POINTER.fullmatch(name):
            if others := [entry for entry in value.split(":") if not _install_at(entry)]:
                env[name] = ":".join(others)
        elif name != "BASH_ENV" and not site_variables.affects_libfabric(name):
            env[name] = value
    return env


def _load(name: str) -> tuple[Environment, Environment]:
    """Return the environment before and after loading a module.

    It is loaded alone if it can be, so that the shell's own modules hide none of its dependencies.
    """
    shells = _starting_environment()
    alone = {key: value for key, value in shells.items() if not _STATE.fullmatch(key)}
    alone.pop("LD_LIBRARY_PATH", None)
    try:
        return alone, _module(alone, "load", name)
    except UsageError:
        if not shells.get("LOADEDMODULES"):
            raise
    # It may require a module that the user has loaded. Only its other versions must make way.
    with suppress(UsageError):
        shells = _module(shells, "unload", name.rpartition("/")[0] or name)
    return shells, _module(shells, "load", name)


def _installs(before: Environment, after: Environment) -> Iterator[tuple[str, Install]]:
    """Yield each install that a change of environment leads to, with the variable that does."""
    for variable in filter(_POINTER.fullmatch, after):
        for found in filter(None, map(_install_at, _added(before, after, variable))):
            yield variable, found


def _own_install(name: str, before: Environment, after: Environment) -> Install:
    """Find the module's own libfabric. A dependency, such as an MPI, may bring another."""
    loaded = _added(before, after, "LOADEDMODULES")
    # An alias loads a module of another name, which comes after its dependencies.
    own = next((one for one in loaded if f"{one}/".startswith(f"{name}/")), loaded[-1])
    theirs = set()
    if dependencies := [one for one in loaded if one != own]:
        start = before | {"MODULEPATH": after.get("MODULEPATH", "")}
        with_them = _module(start, "load", *dependencies)
        theirs = {found.library.resolve() for _, found in _installs(before, with_them)}
    ours = [pair for pair in _installs(before, after) if pair[1].library.resolve() not in theirs]
    if not ours:
        fix = "Name libfabric's own module, or its prefix, or `system` for the system's."
        if theirs:
            fix = f"Name the one of its dependencies that has: {', '.join(dependencies)}."
        raise UsageError(f'module "{own}" has no {SONAME} of its own on this machine. {fix}')
    if loaders := [found for variable, found in ours if variable == "LD_LIBRARY_PATH"]:
        return loaders[0]
    if len(libraries := {str(found.library.resolve()) for _, found in ours}) > 1:
        raise UsageError(
            f'module "{own}" leads to {" and ".join(sorted(libraries))}. Name the prefix of one.'
        )
    return ours[0][1]


def _variables(library: Path, after: Environment, directories: list[str]) -> Environment:
    """Choose the module's variables that ranks need."""
    env = {key: after[key] for key in sorted(after) if site_variables.affects_libfabric(key)}
    beside = plugin_folders(library.resolve())
    if (plugins := env.get("FI_PROVIDER_PATH")) and Path(plugins).resolve() in beside:
        del env["FI_PROVIDER_PATH"]  # Those plug-ins are used anyway, and pinned.
    # What libfabric links is gathered with it. This path is for what it opens later, as CUDA.
    # The path must not bring in another rdma-core, since all versions use the node's.
    unwanted = ["libibverbs.so.1"] if "FI_PROVIDER_PATH" in env else ["libibverbs.so.1", SONAME]
    path = [
        directory
        for directory in directories
        if not any(os.access(Path(directory, file), os.F_OK) for file in unwanted)
    ]
    return env | {"LD_LIBRARY_PATH": ":".join(path)} if path else env


def find(name: str) -> Install:
    if not _NAME.fullmatch(name):
        raise UsageError(f'"module:{name}" names no module. Write it like module:libfabric/1.22.0.')
    before, after = _load(name := name.rstrip("/"))
    found = _own_install(name, before, after)
    directories = _added(before, after, "LD_LIBRARY_PATH")
    return dataclasses.replace(
        found,
        search_dirs=tuple(dict.fromkeys([found.library.parent, *map(Path, directories)])),
        env=_variables(found.library, after, directories),
    )
