"""Choosing the NIC, the address and the cores from sysfs."""

import pytest

from fabdiff.base.errors import UsageError
from fabdiff.model.cells import Cell
from fabdiff.nodes.placement import place_ranks
from support.sysfs import FakeNode, spec_of

VERBS = Cell({"provider": "verbs"})


def placed(node, **settings):
    return place_ranks([node], spec_of(**settings)).values()


def test_peers_get_whole_cores_near_the_nic_and_its_interface(node):
    node.add_cpus()
    node.add_roce_nic()
    client, server = placed(node)
    assert (client.cpus_for(VERBS), client.address_for(uses_nic=True)) == ([4], "eth1")
    assert (server.cpus_for(Cell({})), server.address_for(uses_nic=False)) == ([6], None)
    assert (client.nic.firmware, client.nic.numa_node, client.nic.mtu) == ("16.35.2000", 1, 9000)
    assert client.nic.gid.endswith("ffff:c000:0201")


def test_with_no_nic_cpu_0_comes_last_and_sockets_gets_a_second_core(node):
    node.add_cpus()
    client, server = placed(node)
    assert (client.nic, client.cpus, server.cpus) == (None, [2], [4])
    assert client.cpus_for(Cell({"provider": "sockets"})) == [2, 6]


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


def test_ranks_beyond_the_cpus_share_any_but_the_servers(node):
    node.add_cpus()
    cpus = {name: one.cpus[0] for name, one in place_ranks([node], spec_of(), 20).items()}
    assert len(set(list(cpus.values())[:8])) == 8
    assert [name for name, cpu in cpus.items() if cpu == cpus["server"]] == ["server"]


def test_the_server_has_its_node_alone_and_the_clients_go_round_the_others(bench, tmp_path):
    agent = bench.with_name("fabdiff-agent")
    nodes = [FakeNode(tmp_path.resolve() / name, agent) for name in "abc"]
    for node in nodes:
        node.add_cpus()
        node.write("/proc/sys/kernel/random", {"boot_id": str(id(node))})
    placed = place_ranks(nodes, spec_of(), 5).values()
    assert [(nodes.index(one.node), one.cpus) for one in placed] == [
        (0, [2]),
        (1, [2]),
        (2, [2]),
        (0, [4]),
        (2, [4]),
    ]
