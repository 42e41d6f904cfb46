"""What a file's place in libfabric's tree says of where its code runs."""

import re

from fabdiff.model.providers import PROVIDERS

SHARED_FOLDERS = ("prov/util/", "src/", "include/")
# Any other file may be part of the library, or of its build.
_NO_LIBRARY = re.compile(
    r"(bindings|contrib|docs?|examples|fabtests|man|tests?|util|\.github)/|prov/\w+/(docs|test)/"
    r"|(.*/)?(AUTHORS|CONTRIBUTORS|COPYING|LICENSE|NEWS|README|Cargo\.toml|\.git\w+|\.mailmap"
    r"|\.clang-format|.*\.(md|rst|patch|diff|log|orig|rej|ya?ml|spec\.in|def|sln|props|vcxproj(\.filters)?))$"
)
_OF_OTHER_SYSTEMS = re.compile(r"(^|/)(windows|osx|freebsd)/")


def is_library(name: str) -> bool:
    return not _NO_LIBRARY.match(name)


def is_of_another_system(name: str) -> bool:
    return bool(_OF_OTHER_SYSTEMS.search(name))


def provider_folder(name: str) -> str | None:
    """Give the folder of the provider that a file belongs to, unless all share the file."""
    found = re.match(r"prov/[^/]+/", name)
    return found[0] if found and found[0] not in SHARED_FOLDERS else None


def providers_of(name: str) -> list[str]:
    """Name the providers on which a file is checked. A shared one gets all that need no NIC."""
    if not (folder := provider_folder(name)):
        return [one.name for one in PROVIDERS if one.folders and not one.drives_a_nic]
    return [one.name for one in PROVIDERS if folder in (*one.folders, f"prov/{one.name}/")]


def may_run_on(name: str, provider: str) -> bool:
    """Say whether a file is shared, or is of a provider's core or of its layer."""
    if not (folder := provider_folder(name)):
        return True
    parts = (part.removeprefix("ofi_") for part in provider.split(";"))
    return any(folder == f"prov/{part}/" for part in parts)
