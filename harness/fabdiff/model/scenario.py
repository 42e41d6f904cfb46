"""What is stored of a scenario: which program a trial ran, and how the benchmark listed it."""

import re
from collections.abc import Iterable

import msgspec

from fabdiff.base.errors import UsageError
from fabdiff.model.privacy import Public

WHOLE, _EMPTY = "all", "none"
# A search passes only after so many seeds. A fault of one seed in ten escapes one in 70 of those.
FEWEST_SEEDS = 40


class Attempt(msgspec.Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """A seed's program, or some parts of it. The fields are the workload's axes."""

    seed: int
    keep: Public = WHOLE

    @property
    def parts(self) -> set[int]:
        """Give the numbers of the parts that are kept, unless those are all."""
        return set(map(int, re.findall(r"[0-9]+", self.keep)))

    def only(self, parts: Iterable[int]) -> "Attempt":
        return Attempt(self.seed, ".".join(map(str, sorted(parts))) or _EMPTY)


class Listing(msgspec.Struct, omit_defaults=True, gc=False):
    """The parts of a program that a version could run. Any subset of them is a program too."""

    parts: list[int]
    setup: Public = ""
    calls: list[Public] = []  # none, if the set-up failed


def parse_keep(text: str) -> str:
    if text in (WHOLE, _EMPTY):
        return text
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,3}){0,199}", text):
        raise UsageError(f'keep "{text}" is not a list of parts. Write it like 0.21.27, or all.')
    return Attempt(0).only(Attempt(0, text).parts).keep
