"""Learning which places of a library a trial runs. bench/support/reach.h describes its lines."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from fabdiff.drivers.driver import Hit, Point
from fabdiff.drivers.native.deploy import Deployment

_LINE = re.compile(rb"^reached (traffic|other) (\d{1,9})$", re.MULTILINE)
# Linux takes 128 KiB in one argument.
_POINTS_IN_AN_OPTION = 12_000


def options(points: Sequence[Point], deployment: Deployment) -> Iterator[str]:
    plugins = {path.rpartition("/")[2]: path for path in deployment.plugins}
    for name, group in itertools.groupby(points, lambda point: point.object):
        offsets = [f"{point.offset:x}" for point in group]
        for first in range(0, len(offsets), _POINTS_IN_AN_OPTION):
            some = ",".join(offsets[first : first + _POINTS_IN_AN_OPTION])
            yield f"--reach={some}@{plugins.get(name, deployment.library)}"


def hits_in(outputs: Iterable[bytes], points: Sequence[Point]) -> frozenset[Hit]:
    found = {line for output in outputs for line in _LINE.findall(output)}
    return frozenset(
        Hit(points[int(number)], is_in_traffic=part == b"traffic")
        for part, number in found
        if int(number) < len(points)
    )
