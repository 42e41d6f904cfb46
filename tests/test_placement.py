"""Choosing the NIC, the address and the cores from sysfs."""

import pytest

from fabdiff.base.errors import UsageError
from fabdiff.model.cells import Cell
from fabdiff.model.settings import Settings
from fabdiff.nodes.placement import place_peers

VERBS = Cell({"provider": "verbs"})


def placed(node, **settings):
    return place_peers([node], Settings(**settings)).values()


def test_peers_get_whole_cores_near_the_nic_and_its_interface(node):
    node.add_cpus()
    node.add_roce_nic()
    client, server = placed(node)
    assert client.options(VERBS, device_chosen=False) == ["--cpus=4", "--address=eth1"]
    assert server.options(Cell({}), device_chosen=False) == ["--cpus=6"]
    assert (client.nic.firmware, client.nic.numa_node, client.nic.mtu) == ("16.35.2000", 1, 9000)
    assert client.nic.gid.endswith("ffff:c000:0201")


def test_with_no_nic_cpu_0_comes_last_and_sockets_gets_a_second_core(node):
    node.add_cpus()
    client, server = placed(node)
    assert (client.nic, client.cpus, server.cpus) == (None, [2], [4])
    assert client.options(Cell({"provider": "sockets"}), device_chosen=False) == ["--cpus=2,6"]


def test_a_port_is_chosen_by_state_name_or_address(node):
    node.add_roce_nic("mlx5_0", state="1: DOWN")
    node.add_roce_nic("mlx5_1", "/sys/devices/pci0000:00/0000:00:02.0/0000:01:00.0", octet=2)
    node.add_roce_nic("mlx5_2", "/sys/devices/pci0000:00/0000:00:03.0/0000:02:00.0", octet=3)
    assert [s.nic.device for s in placed(node)] == ["mlx5_1", "mlx5_1"]
    assert [s.nic.device for s in placed(node, device="MLX5_2,mlx5_1")] == ["mlx5_2", "mlx5_1"]
    assert [s.nic.device for s in placed(node, address="192.0.2.3,eth2")] == ["mlx5_2", "mlx5_1"]
    for settings, words in (
        ({"device": "mlx5_0"}, "mlx5_0 port 1 is DOWN"),
        ({"device": "mlx5_9"}, "Did you mean"),
        ({"port": "2"}, "no RDMA port 2"),
    ):
        with pytest.raises(UsageError, match=words):
            placed(node, **settings)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hwloc-mlx4", ("mlx4_0", "InfiniBand", 1, "0000:82:00.0")),
        ("hwloc-qib", ("qib0", "InfiniBand", 2, "0000:43:00.0")),
    ],
)
def test_real_machines_nics_are_described(node, name, expected):
    node.unpack(name)
    nic = next(iter(placed(node))).nic
    assert (nic.device, nic.link_layer, nic.numa_node, nic.card.address) == expected
