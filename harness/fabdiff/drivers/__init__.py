"""A driver starts a trial's ranks and reads their results. A new one gets a line in DRIVERS."""

from fabdiff.drivers.driver import Driver
from fabdiff.drivers.native.driver import NativeDriver
from fabdiff.drivers.program.driver import ProgramDriver

DRIVERS: dict[str, Driver] = {
    "native": NativeDriver(),
    "program": ProgramDriver(),
}
