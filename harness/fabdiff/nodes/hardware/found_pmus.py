"""The uncore units that calibration found, kept for nodes whose kernel names none.

A unit follows from the wiring, so it holds for every node of one model with a NIC in that slot.
"""

from pathlib import Path
from typing import Annotated

import msgspec

from fabdiff.base import paths
from fabdiff.base.errors import UsageError
from fabdiff.model.hosts import Card
from fabdiff.nodes.hardware import cpus
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

_PRODUCT = "/sys/class/dmi/id/product_name"
PATTERNS = (_PRODUCT,)
_Choice = Annotated[str, msgspec.Meta(pattern=r"^\w{1,64}(:[0-9]{1,2})?\Z")]


def path() -> Path:
    return paths.data_home() / "pcie-pmus.json"


def _key(sysfs: SysfsSnapshot, card: Card) -> str:
    return f"{sysfs.text(_PRODUCT) or 'any board'}, {cpus.model(sysfs)}, root port {card.path[0]}"


def _read() -> dict[str, str]:
    try:
        return msgspec.json.decode(path().read_bytes(), type=dict[str, _Choice])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{path()}: {error}. Delete it, and run `fabdiff doctor --calibrate` again."
        ) from None


def recall(sysfs: SysfsSnapshot, card: Card) -> str | None:
    return _read().get(_key(sysfs, card))


def remember(sysfs: SysfsSnapshot, card: Card, choice: str) -> None:
    path().parent.mkdir(parents=True, exist_ok=True)
    known = _read() | {_key(sysfs, card): choice}
    paths.write_atomically(path(), msgspec.json.format(msgspec.json.encode(known)) + b"\n")
