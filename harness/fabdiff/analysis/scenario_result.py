"""What a cell of the workload `scenario` adds to a comparison's JSON."""

import msgspec

from fabdiff.model.privacy import Message, Public


class Fault(msgspec.Struct, kw_only=True):
    """The seeds of a search that failed in one way."""

    failure: Public
    what: Message  # a crash's function, or else the reason without its numbers
    seeds: int
    seed: int  # the first of them


class SearchResult(msgspec.Struct, kw_only=True):
    seeds: int  # those that both versions ran
    found: list[Public] = []  # the ids of the cells that hold its findings
    doubts: list[Fault] = []  # only the new version failed so, and too seldom for a proof
    shared: list[Fault] = []  # both versions fail so
    # Only the new version fails so, but where the base fails otherwise or lacks the calls; or
    # seldom, while the base has failures of that kind.
    excused: list[Fault] = []
    mended: list[Fault] = []  # only the base fails so


class Program(msgspec.Struct, kw_only=True):
    """The smallest program of a seed that was seen to fail as the whole one does."""

    keep: Public  # the value of that axis which runs it
    setup: Public
    calls: list[Public]
    is_smallest: bool  # it was shown that no single part can be left out
    seeds: int = 1  # those of the search that failed in the same way
