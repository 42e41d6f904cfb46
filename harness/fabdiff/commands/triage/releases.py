"""The last good release and the first bad one, and a later one that mends the finding."""

import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.bisect.candidates import Listed
from fabdiff.commands.bisect.revisions import line_of_names
from fabdiff.commands.triage.case import Case
from fabdiff.commands.triage.measuring import Work, repeating, search_through
from fabdiff.model.version import Version
from fabdiff.nodes.agent import NodeLostError
from fabdiff.versions import conda, naming, registry
from fabdiff.versions.install import numbers_in

# By release, a way to get it. One that has to be downloaded is fetched only if it is measured.
Releases = dict[str, Callable[[], Version]]


@dataclass
class Dates:
    last_good: str | None = None
    first_bad: str | None = None
    mended_in: str | None = None
    why_not_mended: str | None = None


class _Line(Listed):
    """Releases by their numbers, each of which is loaded when it is first measured."""

    def __init__(self, releases: Releases, first: Version) -> None:
        super().__init__([first], [f"--versions={','.join(releases)}"])
        self._releases, self.line = releases, line_of_names(list(releases))

    def title(self, revision: str) -> str:
        return f"libfabric {revision}"

    def suspects(self, before: str, after: str) -> list[str]:
        names = list(self._releases)
        return names[names.index(before) + 1 : names.index(after) + 1]

    def version(self, revision: str) -> tuple[Version, float | None]:
        return self._releases[revision](), None


def _as_it_is(version: Version) -> Callable[[], Version]:
    return lambda: version


def named(texts: Sequence[str], build: str | None) -> Releases:
    versions = (naming.load(text, build=build) for text in texts)
    return {version.release: _as_it_is(version) for version in versions}


def at_hand() -> Releases:
    """List the releases that are registered or on conda-forge."""
    found: Releases = {}
    try:
        found = {r: functools.partial(naming.load, f"conda:{r}") for r in conda.releases()}
    except UsageError as error:
        logging.getLogger("fabdiff").warning("%s", error)
    for name in registry.names():
        with suppress(UsageError):
            version = registry.load_unchanged(name)
            is_plain = not (version.env or version.api or version.dirty)
            if is_plain and version.release.replace(".", "").isdecimal():
                found[version.release] = _as_it_is(version)
    return found


def _set_like(case: Case, load: Callable[[], Version]) -> Callable[[], Version]:
    """Give a release the variables that both of the finding's versions have."""
    shared = dict(case.good.env.items() & case.bad.env.items())

    def loaded() -> Version:
        version = load()
        name = f"release-{version.release}"
        return msgspec.structs.replace(version, name=name, env=shared | version.env)

    return loaded


def _step(case: Case, work: Work, releases: Releases) -> tuple[str, str]:
    first, *between, last = releases
    if not between:
        return first, last
    line = _Line(releases, releases[first]())
    found = search_through(line, case, work.within(f"{first}-{last}-{len(between)}"))
    if not found.range:
        raise FabdiffError(found.reason or "no step was found")
    return found.range


def _mending(case: Case, work: Work, later: Releases) -> str:
    """Give the first of the later releases that is rid of the finding, or raise FabdiffError."""
    if not later:
        raise FabdiffError(f"none after {case.bad.release} is at hand")
    *_, latest = later
    with repeating(case, work.within("ends")) as repeater:
        if not repeater.is_rid_of_it(later[latest](), latest):
            raise FabdiffError(f"{latest} still has it")
    return _step(case, work, {case.bad.release: _as_it_is(case.bad)} | later)[1]


def search(case: Case, work: Work, list_releases: Callable[[], Releases]) -> Dates:
    good, bad = (numbers_in(version.release) for version in (case.good, case.bad))
    if good == bad:
        raise FabdiffError(f"both versions are libfabric {case.bad.release}")
    releases = list_releases()
    known = {name: _set_like(case, releases[name]) for name in sorted(releases, key=numbers_in)}
    between = [name for name in known if min(good, bad) < numbers_in(name) < max(good, bad)]
    line = {case.good.release: _as_it_is(case.good)}
    line |= {name: known[name] for name in (between if good < bad else reversed(between))}
    line |= {case.bad.release: _as_it_is(case.bad)}
    dates = Dates(*_step(case, work, line))
    later = {name: load for name, load in known.items() if numbers_in(name) > bad}
    try:
        dates.mended_in = dates.last_good if bad < good else _mending(case, work, later)
    except NodeLostError:
        raise
    except FabdiffError as error:
        dates.why_not_mended = str(error).partition("\n")[0].rstrip(".")
    return dates
