"""What NetPIPE 3 to 5 prints, and the file that it writes."""

import re

from fabdiff.model.outputs.formats.table import Table
from fabdiff.model.outputs.meaning import unit_of
from fabdiff.model.outputs.reading import LATENCY, NUMBER, Figure, Reading, timed

_PRINTED = re.compile(
    rf"({NUMBER}) +(bytes|[KMG]?B) +\d+ times --> *(?:"
    rf"({NUMBER}) +([KMGT]?bps) +in +({NUMBER}) +([num]?secs?))?(?: *([0-9]{{1,15}}) failures)?"
)
_FILE_OF_3 = re.compile(r"([0-9]{1,15}) +([0-9]{1,15}\.[0-9]{6}) +([0-9]{1,9}\.[0-9]{8})")
_GBPS = r"[0-9]{1,15}\.[0-9]{3}"
_FILE_OF_5 = re.compile(
    rf"([0-9]{{1,15}}) +({_GBPS})(?: +{_GBPS}){{2}} +([0-9]{{1,15}}\.[0-9]{{2}})"
)
# NetPIPE 3, which writes out "bytes", takes a Mbps for 2**20 bits a second.
_MBPS_OF_3 = 2**17


def _printed(found: re.Match[str]) -> Reading:
    amount, size_unit, rate, rate_unit, time, time_unit, failures = found.groups()
    size = round(float(amount) * unit_of(size_unit).factor)
    reading = Reading(size=size)
    if rate:
        factor = _MBPS_OF_3 if size_unit == "bytes" else unit_of(rate_unit).factor
        us = Figure.printed(time, unit_of(time_unit).factor)
        reading = timed(size, LATENCY, us, Figure.printed(rate, factor))
    reading.is_wrong = bool(int(failures or 0))
    return reading


class Netpipe(Table):
    name = "netpipe"

    def lone_row(self, line: str) -> Reading | None:
        if line.startswith(("Clock resolution ~", "Completed with ")):
            return Reading()
        if "-->" in line and (found := _PRINTED.match(line)) and float(found[1]) < 2**32:
            return _printed(found)
        for pattern, to_us, to_bytes in ((_FILE_OF_3, 1e6, _MBPS_OF_3), (_FILE_OF_5, 1, 1e9 / 8)):
            if found := pattern.fullmatch(line):
                us, rate = Figure.printed(found[3], to_us), Figure.printed(found[2], to_bytes)
                return timed(int(found[1]), LATENCY, us, rate)
        return None
