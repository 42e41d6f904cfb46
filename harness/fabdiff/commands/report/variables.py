"""Which variables, and which values of a program's parameters, are known to be safe."""

import re
from collections.abc import Container

from fabdiff.commands.report.stand_ins import Numbers
from fabdiff.model.providers import PROVIDERS

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|AUTH|UUID|VNI|GID|ADDR", re.IGNORECASE)
PLAIN_VALUE = re.compile(
    r"-?\d{1,10}(\.\d{1,6})?([kmg]i?b?|[num]?s|%|e\d)?"
    r"|(?:[,^;]?(?:on|off|yes|no|true|false|warn|trace|info|debug|disabled|memhooks|userfaultfd"
    rf"|{'|'.join(provider.core for provider in PROVIDERS)}|(?:ofi_)?rx[md])\b)+",
    re.IGNORECASE,
)
_CHANGE = re.compile(r"(\w+) (\S+), was (\S+)")
_USUAL_NAMES = ("LD_PRELOAD", "LD_LIBRARY_PATH")


def is_plain(name: str, value: str) -> bool:
    """Say whether a value is a number, a switch or a provider, under a name that is no key's."""
    return bool(PLAIN_VALUE.fullmatch(value)) and not _SECRET_NAME.search(name)


class Variables:
    def __init__(self, numbers: Numbers, known: Container[str]) -> None:
        """`known` has the variables that libfabric itself lists."""
        self._numbers, self._known = numbers, known

    def name(self, name: str) -> str:
        is_known = name in self._known or name in _USUAL_NAMES
        return name if is_known else self._numbers.of("VARIABLE", name)

    def _is_safe(self, name: str, value: str) -> bool:
        return name in self._known and is_plain(name, value)

    def value(self, name: str, value: str) -> str:
        return value if self._is_safe(name, value) else self._numbers.of("value", value)

    def hide(self, variables: dict[str, str]) -> dict[str, str]:
        return {self.name(name): self.value(name, value) for name, value in variables.items()}

    def are_safe_in(self, listing: str) -> bool:
        """Check a stored explanation, such as "Variables differ: A 1, was unset; B 2, was 3."."""
        changes = map(_CHANGE.fullmatch, listing.partition(": ")[2].removesuffix(".").split("; "))
        return all(
            change and all(self._is_safe(change[1], v) for v in {*change.group(2, 3)} - {"unset"})
            for change in changes
        )
