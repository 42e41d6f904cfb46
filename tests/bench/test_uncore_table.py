"""The shipped table of CPUs, against Intel's event lists and PCM's topology."""

from fabdiff.drivers.native.arguments import meter_options
from fabdiff.nodes.meters import Meters
from fabdiff.nodes.placement import place_ranks
from support.sysfs import spec_of


def test_sierra_forest_counts_its_root_ports_from_device_two(node, tmp_path, monkeypatch):
    monkeypatch.setenv("FABDIFF_HOME", str(tmp_path))
    node.add_roce_nic()
    node.add_intel(0xAF, mapped=False)
    settings = spec_of(pcie_pmu="uncore_iio_1")
    meters = Meters(place_ranks([node], settings)["client"], settings)
    configs = [
        int(option.split(";")[4], 0)
        for kind in ("timing", "counting")
        for option in meter_options(meters, kind, uses_nic=True)
        if option.startswith("--event=")
    ]
    every_class_of_part_0 = 7 << 48 | 1 << 36
    codes = 0x0483, 0x0183, 0x01C0, 0x0484, 0x0184, 0x01C1
    assert configs == [every_class_of_part_0 | code for code in codes]
