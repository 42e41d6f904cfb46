"""The table of CPUs and their PCIe events: fabdiff's own, and the user's additions."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError, located, unknown
from fabdiff.base.textfiles import parse_toml, read_text

FILE_NAME = "uncore.toml"

Quantity = Literal[
    "device_read_bytes",
    "device_write_bytes",
    "mmio_write_bytes",
    "device_reads",
    "device_writes",
    "mmio_writes",
]


class Entry(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Count(Entry):
    what: Quantity
    perf: str
    scale: int = 1
    papi: str | None = None


class Events(Entry):
    counts: list[Count]
    part_bit: str | None = None  # the term in which part n is bit n
    part_step: int = 0  # or what each part adds to the event's number


class Cpu(Entry):
    name: str
    vendor: str
    family: int
    models: list[tuple[int, int]]
    pmu: str
    parts: int
    events: str
    first_device: int | None = None  # the device number of the root port that is part 0
    papi: str | None = None


class Table(Entry):
    cpu: list[Cpu] = []
    events: dict[str, Events] = {}


def _parse(text: str) -> Table:
    fix = "docs/internals/pcie-model.md describes the fields."
    try:
        return msgspec.convert(parse_toml(text, fix), Table)
    except msgspec.ValidationError as error:
        raise UsageError(f"{error}. {fix}") from None


def find(cpuinfo: str) -> tuple[Cpu, Events] | None:
    """Find the entry for the CPU that this /proc/cpuinfo describes, in the user's table first."""
    own = paths.data_home() / FILE_NAME
    with located(own):
        user = _parse(read_text(own)) if own.exists() else Table()
    shipped = _parse(Path(__file__).with_name(FILE_NAME).read_text(encoding="utf-8"))
    events = shipped.events | user.events
    fields = dict(re.findall(r"^(vendor_id|cpu family|model)\s*: (\w+)$", cpuinfo, re.MULTILINE))
    for cpu in (*user.cpu, *shipped.cpu):
        if cpu.events not in events:
            raise UsageError(f"{own}: {unknown('events', cpu.events, events)}")
        models = {
            str(model) for first, last in cpu.models for model in range(first, min(last, 255) + 1)
        }
        identity = fields.get("vendor_id"), fields.get("cpu family")
        if identity == (cpu.vendor, str(cpu.family)) and fields.get("model") in models:
            return cpu, events[cpu.events]
    return None
