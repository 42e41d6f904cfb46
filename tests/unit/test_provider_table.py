"""What fabdiff assumes of a provider, by model/providers.py."""

import pytest

from fabdiff.model.cells import Cell
from fabdiff.model.providers import provider_of


@pytest.mark.parametrize(
    ("name", "endpoint", "wait", "is_known", "uses_nic"),
    [
        ("tcp", "msg", "epoll", True, False),
        ("shm", "rdm", "spin", True, False),
        ("udp;ofi_rxd", "rdm", "spin", True, False),
        ("net;ofi_rxm", "rdm", "epoll", True, False),
        ("verbs;ofi_rxd", "rdm", "epoll", False, True),
        ("sm2", "msg", "epoll", False, False),
        ("novel", "msg", "epoll", False, True),
    ],
)
def test_a_layer_has_its_cores_hardware_but_its_own_defaults(
    name, endpoint, wait, is_known, uses_nic
):
    cell = Cell({"provider": name})
    assert (cell.values["endpoint"], cell.values["wait"]) == (endpoint, wait)
    assert (provider_of(name).has_known_defaults, cell.uses_nic) == (is_known, uses_nic)
    assert cell.uses_verbs == name.startswith("verbs")
