"""Which of a site's variables reach a rank. Those of libfabric would blur what a version is."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

_DROPPED = re.compile(r"FI_.*|LD_PRELOAD")
# These are the libraries below libfabric, whose variables pass and are recorded.
_OF_VENDORS = re.compile(r"(MLX[45]|UCX|PSM[23]?|HFI|OPX|SLINGSHOT|CXI|EFA|IBV|RDMAV)_.*")
_ALWAYS_KEPT = "FI_LNX_PROV_LINKS"  # lnx does not start without it


def affects_libfabric(name: str) -> bool:
    return bool(_DROPPED.fullmatch(name) or _OF_VENDORS.fullmatch(name))


def _of_libfabric(on_node: Mapping[str, str]) -> dict[str, str]:
    """Include our own FI_* variables, which ssh and the lab do not pass on."""
    ours = {name: value for name, value in os.environ.items() if name.startswith("FI_")}
    return ours | {name: value for name, value in on_node.items() if _DROPPED.fullmatch(name)}


def _kept(on_node: Mapping[str, str], keep: str | None) -> dict[str, str]:
    patterns = [_ALWAYS_KEPT, *(keep or "").upper().split(",")]
    return {
        name: value
        for name, value in _of_libfabric(on_node).items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def for_a_rank(on_node: Mapping[str, str], keep: str | None) -> dict[str, str]:
    plain = {name: value for name, value in on_node.items() if not _DROPPED.fullmatch(name)}
    return plain | _kept(on_node, keep)


def dropped(on_node: Mapping[str, str], keep: str | None) -> set[str]:
    return _of_libfabric(on_node).keys() - _kept(on_node, keep).keys()


def worth_recording(on_node: Mapping[str, str], keep: str | None) -> dict[str, str]:
    vendors = {name: value for name, value in on_node.items() if _OF_VENDORS.fullmatch(name)}
    return dict(sorted((vendors | _kept(on_node, keep)).items()))
