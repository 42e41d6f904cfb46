"""What a patch changes of layouts, exported symbols and protocols' versions."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from fabdiff.base.text import listed
from fabdiff.planning.patch import folders
from fabdiff.planning.patch.changes import SIDES, Changes
from fabdiff.versions import debug_info

# The versions of the API begin with FI_.
_VERSION = re.compile(r"#\s*define\s+(?!FI_)(\w*VERSION)\s+\(?(\d{1,9})\)?$")
_NO_PAHOLE = (
    "Layouts were not compared, since pahole is missing (`apt install dwarves`), so cells were "
    "timed as if one had changed."
)


def _versions_in(texts: Iterable[str]) -> dict[str, int]:
    return {found[1]: int(found[2]) for text in texts if (found := _VERSION.search(text))}


class Interfaces:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes

    @cached_property
    def _moved(self) -> dict[str, bool] | None:
        """Say of each structure whose layout changed whether it is public."""
        if not self._changes.declaring_files:
            return {}
        if not (debug_info.can_read_layouts() and self._changes.has_lines):
            return None
        base, new = map(debug_info.layouts_of, self._changes.versions)
        gone = base - new
        known = {layout.name for layout in gone}
        return {
            layout.name: layout.is_public
            for layout in new - base
            if layout.name in known and not any(map(layout.is_like, gone))
        }

    @property
    def moves_a_structure(self) -> bool:
        return self._moved != {}

    @cached_property
    def raised_versions(self) -> dict[str, str]:
        """Name, by provider, the version of its protocol that the patch raises."""
        raised: dict[str, str] = {}
        for name, diff in self._changes.diffs.items():
            base, new = (_versions_in(diff.changed_texts(side)) for side in SIDES)
            is_protocol = folders.provider_folder(name) or name.endswith("_proto.h")
            for macro in (
                macro for macro in base if is_protocol and new.get(macro, 0) > base[macro]
            ):
                raised |= dict.fromkeys(folders.providers_of(name), macro)
        return raised

    def remarks(self) -> Iterator[str]:
        moved = self._moved or {}
        if public := sorted(name for name in moved if moved[name]):
            yield f"The patch changes the layout of the public {listed(public)}."
        if private := sorted(name for name in moved if not moved[name]):
            yield f"The patch changes the layout of {listed(private, 4)}."
        if self._moved is None and not debug_info.can_read_layouts():
            yield _NO_PAHOLE
        base, new = map(debug_info.symbols_of, self._changes.versions)
        for verb, names in (("removes", base - new), ("adds", new - base)):
            if names:
                symbols = "symbols" if len(names) > 1 else "symbol"
                yield f"The patch {verb} the public {symbols} {listed(sorted(names))}."
        for provider, macro in self.raised_versions.items():
            yield f"The patch raises {macro}, so old and new need not talk over {provider}."
