"""The bus, on sysfs trees and on counts: no machine that runs these tests has an uncore PMU."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from fabdiff.analysis import pcie_model
from fabdiff.analysis.counts import TrialCounts
from fabdiff.analysis.metrics import READERS
from fabdiff.base.errors import NotMeasuredError, UsageError
from fabdiff.commands.doctor import calibrate
from fabdiff.drivers.native.arguments import meter_options
from fabdiff.model.cells import Cell
from fabdiff.model.hosts import Card, Host, Link, Nic, Probe, Watch
from fabdiff.model.trial import Event, Meter, RankRecord
from fabdiff.nodes.hardware import pci
from fabdiff.nodes.hardware.uncore import find_uncore
from fabdiff.nodes.meters import Meters
from fabdiff.nodes.placement import place_ranks
from support.sysfs import NIC, spec_of

AMD_FORMATS = {"event": "config:0-7,32-37", "umask": "config:8-15,24-27"}


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("FABDIFF_HOME", str(tmp_path))


def meters_on(node, **changes):
    settings = spec_of(**changes)
    return Meters(place_ranks([node], settings)["client"], settings)


def events(meters, kind="timing"):
    """Each event's label, with its CPU, PAPI name, PMU type and config."""
    options = [
        o.removeprefix("--event=")
        for o in meter_options(meters, kind, uses_nic=True)
        if "--event" in o
    ]
    fields = [option.split(";") for option in options]
    return {f[0]: (int(f[1]), f[2], int(f[3], 0), int(f[4], 0)) for f in fields}


@pytest.mark.parametrize(
    ("cpu", "choice", "read_config", "papi"),
    [
        (0x55, None, 0x704000000483, "skx_unc_iio1::UNC_IO_DATA_REQ_OF_CPU:MEM_READ_PART2:cpu=4"),
        (0x6A, None, 0x7001000000483, "icx_unc_iio1::UNC_IIO_DATA_REQ_OF_CPU:MEM_READ_PART0:cpu=4"),
        (0x8F, "uncore_iio_1", 0x7002000000483, ""),
        (0xCF, "uncore_iio_1:7", 0x7080000000483, ""),
        (0xAD, "uncore_iio_1", 0x7001000000483, ""),
    ],
    ids=["skylake", "ice-lake", "sapphire-rapids", "emerald-rapids", "granite-rapids"],
)
def test_a_nic_behind_a_switch_is_mapped_to_its_root_ports_events(
    node, cpu, choice, read_config, papi
):
    node.add_roce_nic()
    node.add_intel(cpu, mapped=choice is None)
    meters = meters_on(node, pcie_pmu=choice)
    assert events(meters)["pcie:device_read_bytes#0"] == (4, papi, 21, read_config)
    assert len(events(meters)) == len(events(meters, "counting")) == 3
    assert meter_options(meters, "timing", uses_nic=False) == []


def test_our_skylake_encodings_are_libpfms(node):
    node.add_roce_nic()
    node.add_intel(0x55)
    meters = meters_on(node)
    ours = {
        papi.removesuffix(":cpu=4"): config
        for kind in ("timing", "counting")
        for _, papi, _, config in events(meters, kind).values()
    }
    script = """
import ctypes as c, sys
pfm = c.CDLL("libpfm.so.4")
assert pfm.pfm_initialize() == 0
for name in sys.argv[1:]:
    codes, count = c.POINTER(c.c_uint64)(), c.c_int()
    outputs = None, None, c.byref(codes), c.byref(count)
    assert pfm.pfm_get_event_encoding(name.encode(), 9, *outputs) == 0
    print(codes[0])
"""
    env = os.environ | {"LIBPFM_ENCODE_INACTIVE": "1"}
    theirs = subprocess.check_output([sys.executable, "-c", script, *ours], env=env)
    assert list(map(int, theirs.split())) == list(ours.values())


@pytest.mark.parametrize(
    ("family", "cpu", "configs"),
    [(0x19, 0x11, [0x80700FE5F, 0x80B00FE5F]), (0x1A, 0x02, [0x80F00FE5F])],
    ids=["zen4", "zen5"],
)
def test_amds_split_fields_are_encoded_and_mmio_is_absent(node, family, cpu, configs):
    node.add_roce_nic()
    node.add_pmus("AuthenticAMD", family, cpu, ["amd_df"], AMD_FORMATS)
    assert "doctor --calibrate" in meters_on(node).watch.gaps["pcie"]
    found = events(meters_on(node, pcie_pmu="amd_df:1"))
    assert [event[3] for label, event in found.items() if "read" in label] == configs
    assert not [label for label in found if "mmio" in label]


def test_where_the_kernel_maps_nothing_every_stack_is_a_candidate(node):
    node.add_roce_nic()
    node.add_intel(0x8F, mapped=False)
    assert "--pcie-pmu" in meters_on(node).watch.gaps["pcie"]
    assert "it has uncore_iio_0" in meters_on(node, pcie_pmu="uncore_iio_9").watch.gaps["pcie"]
    tree = place_ranks([node], spec_of())["client"].sysfs
    assert find_uncore(tree).candidates() == ["uncore_iio_0", "uncore_iio_1", "uncore_iio_2"]


def test_a_user_can_add_a_cpu_to_the_table(node, tmp_path):
    node.add_roce_nic()
    node.add_intel(0xDD)
    assert str(tmp_path / "uncore.toml") in meters_on(node).watch.gaps["pcie"]
    entry = 'name="next"\nvendor="GenuineIntel"\nfamily=6\nmodels=[[0xdd, 0xdd]]\n'
    entry += 'pmu="uncore_iio"\nparts=8\n'
    (tmp_path / "uncore.toml").write_text(f'[[cpu]]\n{entry}first_device=2\nevents="iio"')
    assert meters_on(node).watch.probes["pcie"].pmu == "uncore_iio_1"
    (tmp_path / "uncore.toml").write_text(f"[[cpu]]\n{entry}")
    with pytest.raises(UsageError, match=r"uncore\.toml.*events"):
        meters_on(node)


@pytest.mark.parametrize(
    ("path", "shares", "counted"),
    [
        (
            NIC.replace("08.0/0000:83", "10.0/0000:84"),
            ["switch", "root port", "root complex", "socket"],
            False,
        ),
        ("/sys/devices/pci0000:80/0000:80:03.0/0000:90:00.0", ["root complex", "socket"], True),
        ("/sys/devices/pci0000:c0/0000:c0:02.0/0000:c1:00.0", ["socket"], True),
        ("/sys/devices/pci0000:00/0000:00:02.0/0000:01:00.0", [], False),
    ],
)
def test_a_neighbour_is_placed_and_counted_where_that_is_possible(node, path, shares, counted):
    node.add_roce_nic()
    node.add_intel(0x6A)
    node.add_card(path)
    node.write(path, {"local_cpulist": "4-7" if shares else "0-3"})
    meters = meters_on(node, neighbour=path.rpartition("/")[2])
    assert meters.neighbour.shares == shares
    assert ("neighbour:device_write_bytes#1" in events(meters)) == counted
    assert ("neighbour" in meters.watch.gaps) != counted
    assert any(
        o.startswith("--counter=neighbour:")
        for o in meter_options(meters, "timing", uses_nic=False)
    )


def test_the_slowest_hop_is_the_link(node):
    node.add_roce_nic()
    node.add_card(NIC)
    node.add_card(pci.hops(NIC)[0], speed="8 GT/s", width=8)
    node.add_card(pci.hops(NIC)[1], speed="Unknown", width=0)
    link = place_ranks([node], spec_of())["client"].nic.card.link
    assert link == Link(8, 8)
    assert link.bytes_per_second == pytest.approx(8 * 984.6e6, rel=1e-4)


def test_a_real_machines_root_port_and_link_are_found(node):
    node.unpack("hwloc-qib")
    card = place_ranks([node], spec_of())["client"].nic.card
    assert (card.root_bus, card.path[0], card.link) == ("0000:40", "0000:40:03.0", Link(8, 4))


@pytest.mark.parametrize(
    ("tree", "device", "present", "absent"),
    [
        ("procfs", "mlx5_0", "hw:rnr_nak_retry_err", "lifespan"),
        ("node_exporter", "i40iw0", "", "port:"),
    ],
)
def test_only_real_machines_readable_counters_are_watched(node, tree, device, present, absent):
    node.unpack(tree)
    options = " ".join(meter_options(meters_on(node, device=device), "timing", uses_nic=True))
    assert present in options
    assert absent not in options


def test_the_model_gives_the_published_figures():
    """Kalia, Kaminsky and Andersen, USENIX ATC 2016: appendix A and section 5.2.1."""
    bus = pcie_model.Bus(completion_bytes=128, request_overhead=26, completion_overhead=22)
    by_mmio, by_doorbell, reads = (pcie_model.Traffic(bus) for _ in range(3))
    by_mmio.post(10, 1, 65)
    by_doorbell.post(1, 10, 65)
    reads.dma_read(1, 128)
    assert (by_mmio.to_device, by_doorbell.to_device) == (1800, 1534)
    assert Link(8, 16).bytes_per_second * 128 / reads.to_device == pytest.approx(13443e6, rel=1e-3)


@pytest.mark.parametrize(("size", "gbit"), [(64, 42.10), (256, 52.92)])
def test_the_model_gives_pcie_benchs_write_rates_on_gen3_x8(size, gbit):
    traffic = pcie_model.Traffic(pcie_model.Bus())
    traffic.dma_write(1, size)
    assert 57.885 * size / traffic.to_host == pytest.approx(gbit, abs=0.01)


def recorded(read_counts, write_counts, idle=(0, 1, 1)):
    """One second in which 1,000 writes of 64 KiB went from one host to another."""
    scales = {"device_read_bytes": 4, "device_write_bytes": 4}
    nic = Nic(
        device="d", port=1, state="ACTIVE", card=Card(root_bus="", path=["x"], link=Link(8, 8))
    )
    peers, hosts = [], []
    for role, reads, writes, moved in (
        ("client", read_counts, (0, 1, 1), 1000),
        ("server", (0, 1, 1), write_counts, 0),
    ):
        found = {
            "pcie:device_read_bytes#0": Event(window=reads, idle=idle),
            "pcie:device_write_bytes#1": Event(window=writes),
        }
        meters = {"machine_events": Meter(events=found)}
        peers.append(
            RankRecord(
                status="ok", messages=moved, bytes=moved * 2**16, window_ns=10**9, meters=meters
            )
        )
        watch = Watch(probes={"pcie": Probe("uncore_iio_1", 0, 0, scales)})
        hosts.append(Host(name=role, peer_nics={role: nic}, peer_watches={role: watch}))
    return TrialCounts(Cell({"workload": "write", "provider": "verbs"}), peers, hosts)


WORDS = 1000 * 2**16 // 4
WHOLE = (WORDS, 10**9, 10**9)


def test_counts_are_scaled_for_multiplexing_and_lose_the_idle_baseline():
    # Counted for a quarter of the time, on a machine that idles at 1,000 counts in 25 ms.
    reading = recorded(
        ((WORDS + 40_000) // 4, 10**9, 25 * 10**7), WHOLE, idle=(1000, 25 * 10**6, 25 * 10**6)
    )
    assert READERS["pcie_bytes_per_msg"](reading) == pytest.approx(2 * 2**16)
    assert READERS["pcie_bytes_per_s"](reading) == pytest.approx(1000 * 2**16)
    assert READERS["pcie_link_share"](reading) == pytest.approx(1000 * 2**16 / 7877e6, rel=1e-3)
    with pytest.raises(NotMeasuredError, match="no event for mmio_write_bytes"):
        READERS["pcie_mmio_write_bytes_per_msg"](reading)


def test_a_counter_that_never_ran_is_not_zero():
    with pytest.raises(NotMeasuredError, match="never had room"):
        READERS["pcie_bytes_per_msg"](recorded((0, 10**9, 0), WHOLE))


@pytest.mark.parametrize(("seen", "fix"), [(1.01, None), (0.0, "--pcie-pmu"), (8, "other traffic")])
def test_calibration_compares_counted_with_moved_bytes(seen, fix):
    reading = recorded((int(seen * WORDS), 10**9, 10**9), WHOLE)
    client, server = (
        calibrate.judge(r, {None: calibrate.seen_share(reading, r)}) for r in ("client", "server")
    )
    assert server.ok
    assert client.ok == (fix is None)
    assert f"{seen:.1%}" in client.text
    assert fix is None or fix in client.fix


def test_calibration_names_the_stack_that_saw_the_traffic():
    finding = calibrate.judge(
        "client", {"uncore_iio_0": 0.001, "uncore_iio_1": 1.004, "uncore_iio_2": 0}
    )
    assert finding.ok
    assert "--pcie-pmu uncore_iio_1" in finding.text


def test_a_unit_that_calibration_found_is_used_from_then_on(node):
    node.add_roce_nic()
    node.add_intel(0x8F, mapped=False)
    testbed = SimpleNamespace(placements=place_ranks([node], spec_of()))
    assert not calibrate.conclude(testbed, "client", {"uncore_iio_0": 0, "uncore_iio_1": 0.4}).ok
    assert "pcie" in meters_on(node).watch.gaps
    assert calibrate.conclude(testbed, "client", {"uncore_iio_0": 0, "uncore_iio_2": 1}).ok
    assert meters_on(node).watch.probes["pcie"].pmu == "uncore_iio_2"
    assert meters_on(node, pcie_pmu="uncore_iio_1").watch.probes["pcie"].pmu == "uncore_iio_1"
    node.write("/sys/class/dmi/id", {"product_name": "another board"})
    assert "pcie" in meters_on(node).watch.gaps


@pytest.mark.parametrize("metric", ["pcie_bytes_per_msg", "pcie_bytes_per_s", "pcie_link_share"])
def test_counters_that_cannot_have_seen_the_payload_are_null(metric):
    with pytest.raises(NotMeasuredError, match="far less than the payload"):
        READERS[metric](recorded((WORDS // 100, 10**9, 10**9), WHOLE))


def errors_on(node, count):
    client = place_ranks([node], spec_of())["client"]
    meters = {"sysfs": Meter(counts={"aer:0000:83:00.0:aer_dev_fatal": count})}
    hosts = [Host(name="node", peer_watches={"client": Meters(client, spec_of()).watch})]
    records = [RankRecord(status="ok", meters=meters), RankRecord(status="ok")]
    return READERS["pcie_errors"](TrialCounts(Cell({"provider": "verbs"}), records, hosts))


def test_no_errors_count_as_zero_only_where_the_kernel_would_hear_of_them(node):
    node.add_roce_nic()
    node.add_card(NIC)
    with pytest.raises(NotMeasuredError, match="the firmware handles"):
        errors_on(node, 0)
    assert errors_on(node, 2) == 2
    node.write(f"{pci.hops(NIC)[0]}/0000:80:02.0:pcie002", {"uevent": "DRIVER=aer"})
    assert errors_on(node, 0) == 0


def test_only_port_counters_that_are_used_are_read_and_mlx5_adds_its_link_errors(node):
    node.add_roce_nic()
    counters = dict.fromkeys(("port_xmit_data", "symbol_error", "unicast_rcv_packets"), 0)
    node.write("/sys/class/infiniband/mlx5_0/ports/1/counters", counters)
    _, files = meters_on(node).wanted("timing", uses_nic=True)
    assert {name for name in files if "port:" in name} == {
        "port:port_xmit_data",
        "port:symbol_error",
    }
    assert files["hw:rx_pci_signal_integrity"] == "ethtool:eth1:rx_pci_signal_integrity"
