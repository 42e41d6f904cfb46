"""The sides that the user's words name, and their versions."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.model.experiment import Side
from fabdiff.model.settings import Settings
from fabdiff.model.version import RAW, Version
from fabdiff.versions import alike, naming, registry, sources
from fabdiff.versions.lock import resolve_listed

MAX_SIDES = 32


def _parse(texts: Sequence[str], listed: Collection[str]) -> tuple[list[Side], dict[str, str]]:
    """Parse the sides, and give the text that each version's name stands for.

    `A:B` has the client on A and the server on B. A repeat becomes `A#2`.
    """
    if len(texts) > MAX_SIDES:
        raise UsageError(f"at most {MAX_SIDES} versions fit in one run. Split it.")
    is_source = functools.partial(naming.is_source, listed=listed)
    halves = [naming.halves_of(text, listed) for text in texts]
    typed = {half: half for of_side in halves for half in of_side if not is_source(half)}
    seen: Counter[str] = Counter()
    sides = []
    for of_side in halves:
        names = [naming.name_among(h, typed) if is_source(h) else h for h in of_side]
        seen[label := ":".join(names)] += 1
        label = f"{label}#{seen[label]}" if seen[label] > 1 else label
        sides.append(Side(label, names[0], names[-1]))
    return sides, typed


def _with_floor(sides: list[Side], settings: Settings) -> list[Side]:
    """Make raw the floor beside two or more libfabrics. Beside one, it is judged as a version."""
    if any(RAW in (side.client, side.server) and side.client != side.server for side in sides):
        raise UsageError("raw can talk only to raw. Name it alone.")
    if settings.floor and sides and not any(side.client == RAW for side in sides):
        sides = [*sides, Side(RAW, RAW, RAW)]
    others = [side for side in sides if side.client != RAW]
    if len(others) < 2 or others[0] is not sides[0] or len(others) == len(sides):
        return sides
    return [*others, Side(RAW, RAW, RAW, is_floor=True)]


def load(
    texts: Sequence[str], settings: Settings, given: Mapping[str, Version], build: str | None
) -> tuple[list[Side], list[Version]]:
    """Find or build each version, unless it is `given` by its name."""
    raw_is_taken = RAW in (*registry.names(), *settings.versions)
    if raw_is_taken and settings.floor:
        raise UsageError('the floor needs the name "raw", which a version has. Rename that one.')
    sides, typed = _parse(texts, {*settings.versions, *given})
    sides = sides if raw_is_taken else _with_floor(sides, settings)
    used = dict.fromkeys(name for side in sides for name in (side.client, side.server))
    real = [name for name in used if raw_is_taken or name != RAW]
    listed = given
    if settings.config_file and real and not given:
        listed = resolve_listed(Path(settings.config_file), settings.versions, real)
    versions = [listed.get(name) or naming.load(typed[name], name, build) for name in real]
    alike.require(versions)
    if len(real) < len(used):
        versions.append((versions or sources.known_or_system())[0].as_raw())
    return sides, versions
