"""Nodes with several ports, or with Slingshot: which is chosen, and what a report says of it."""

import msgspec
import pytest

from fabdiff.analysis import route_notes
from fabdiff.analysis.counts import TrialCounts
from fabdiff.commands.doctor import traffic
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Card, Host, Interrupt, Link, Nic
from fabdiff.model.trial import Meter, RankRecord
from fabdiff.nodes.placement import place_ranks
from fabdiff.report.sections import describe_host
from support.made_up import header_of, pairs_of, samples_of
from support.sysfs import NIC, spec_of


def client_on(node, **settings):
    return place_ranks([node], spec_of(**settings))["client"]


def add_port(node, name, number, gigabits, *, has_address=True):
    node.add_roce_nic(name, f"/sys/devices/pci0000:00/0000:00:0{number}.0", octet=number)
    files = {"rate": f"{gigabits} Gb/sec (4X)"} | ({} if has_address else {"gids/3": "::"})
    node.write(f"/sys/class/infiniband/{name}/ports/1", files)


def add_ipoib(node, name, number, gigabits):
    add_port(node, name, number, gigabits, has_address=False)
    node.write(f"/sys/class/infiniband/{name}/ports/1", {"link_layer": "InfiniBand"})


def test_the_fastest_port_with_an_address_is_chosen_and_the_others_are_named(node):
    add_port(node, "bnxt_re0", 1, 25)
    add_port(node, "mlx5_0", 2, 400, has_address=False)
    add_port(node, "mlx5_10", 3, 100)
    add_port(node, "mlx5_2", 4, 100)
    nic = client_on(node).nic
    assert nic.device == "mlx5_2"
    assert [label.split()[0] for label in nic.passed_over] == ["bnxt_re0", "mlx5_0", "mlx5_10"]
    assert client_on(node, device="bnxt_re0").nic.passed_over == []
    assert client_on(node, axes={"provider": ["psm3"]}).nic.device == "mlx5_0"


@pytest.mark.parametrize(
    "files",
    [
        {"route": "Iface\tDestination\neth2\t0002A8C0\t00000000"},
        {
            "if_inet6": "fe800000000000000000000000000001 03 40 20 80     eth1\n"
            "fd000000000000000000000000000001 04 40 00 80     eth2"
        },
    ],
    ids=["ipv4", "ipv6"],
)
def test_an_ipoib_interface_counts_only_with_an_address(node, files):
    add_ipoib(node, "mlx5_0", 1, 200)
    add_ipoib(node, "mlx5_1", 2, 100)
    node.write("/proc/net", files)
    assert client_on(node).nic.device == "mlx5_1"


def test_a_slingshot_card_is_found_and_its_cores_are_used(node):
    node.add_cpus()
    node.link("/sys/class/cxi/cxi0/device", NIC)
    node.write(NIC, {"local_cpulist": "4-7", "net/hsn0/operstate": "up", "net/hsn0/speed": 200000})
    client = client_on(node, axes={"provider": ["cxi"]})
    assert (client.nic.label, client.nic.interface) == ("cxi0 port 1 (200 Gbit/s)", "hsn0")
    assert client.cpus == [4]


def test_idle_states_and_the_completion_interrupt_are_recorded(node):
    node.add_cpus()
    node.add_roce_nic()
    for number, name in enumerate(("mlx5_async0", "mlx5_comp0", "mlx5_comp1"), 98):
        node.write(f"{NIC}/msi_irqs", {number: "msix"})
        node.write(f"/sys/kernel/irq/{number}", {"actions": f"{name}@pci:0000:83:00.0"})
        node.write(f"/proc/irq/{number}", {"effective_affinity_list": number - 95})
    for number, state in enumerate((("C1", 2, 0), ("C1E", 10, 0), ("C6", 170, 1))):
        files = dict(zip(("name", "latency", "disable"), state, strict=True))
        node.write(f"/sys/devices/system/cpu/cpu4/cpuidle/state{number}", files)
    client = client_on(node)
    host = msgspec.structs.replace(client.host(), peer_nics={"client": client.nic})
    assert (host.idle_states, client.nic.interrupt) == ({"C1": 2, "C1E": 10}, Interrupt(99, "4"))
    assert "down to C1E (10 us to wake)" in describe_host(host)
    assert "completion interrupt on CPU 4" in describe_host(host)


def port(device="mlx5_1", gigabits=100, **fields):
    card = Card(root_bus="", path=["x"], link=Link(16, 16))
    usual = {"port": 1, "state": "ACTIVE", "link_layer": "Ethernet", "card": card}
    return Nic(device=device, rate=f"{gigabits} Gb/sec", interface="eth1", **(usual | fields))


def notes_on(provider, domain, client, server):
    cell = {"provider": provider}
    trials = pairs_of(cell, 1)
    for trial in trials:
        trial["client"]["info"]["domain"] = trial["server"]["info"]["domain"] = domain
    run = samples_of(header_of([cell]), trials)
    run.header.hosts[0].peer_nics = {"client": client, "server": server}
    return " ".join(route_notes.of_run(run))


@pytest.mark.parametrize(
    ("provider", "domain", "client", "words"),
    [
        ("verbs", "mlx5_1", port(passed_over=["irdma0 port 1"]), "and not irdma0 port 1"),
        ("verbs", "mlx5_1", port(gigabits=25), "The ends differ"),
        ("verbs", "mlx5_10", port(), "used the domain mlx5_10, which may not be mlx5_1"),
        ("tcp", "eno1", port(), "--device mlx5_1 moves it there"),
    ],
)
def test_a_choice_or_a_detour_is_noted(provider, domain, client, words):
    assert words in notes_on(provider, domain, client, port())


@pytest.mark.parametrize(("provider", "domain"), [("verbs", "mlx5_1"), ("tcp", "eth1")])
def test_traffic_on_the_port_needs_no_note(provider, domain):
    assert notes_on(provider, domain, port(), port()) == ""


@pytest.mark.parametrize(("gigabits", "fix"), [(92, None), (9, "MTU"), (140, "another path")])
def test_the_doctor_holds_a_rate_against_the_slower_link(gigabits, fix):
    (finding,) = traffic.against_the_link("verbs", gigabits, [port(gigabits=200), port()])
    assert f"{gigabits}% of the 100 Gbit/s" in finding.text
    assert finding.ok if fix is None else fix in finding.fix
    assert not list(traffic.against_the_link("verbs", gigabits, [port(card=None), port()]))


@pytest.mark.parametrize(
    ("words", "fix"), [(260, None), (3, "another path"), (900, "other traffic")]
)
def test_the_doctor_holds_the_ports_counter_against_the_payload(words, fix):
    meters = {"sysfs": Meter(counts={"port:port_xmit_data": words})}
    records = [RankRecord(status="ok", meters=meters), RankRecord(status="ok", bytes=1000)]
    counts = TrialCounts(Cell({"provider": "verbs"}), records, [Host(name="node")])
    (finding,) = traffic.against_the_port("verbs", counts)
    assert finding.ok if fix is None else fix in finding.fix
