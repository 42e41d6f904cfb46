"""Made-up and recorded sysfs trees, read the way a node's is: through the agent."""

import glob
import subprocess
import tarfile

import pytest

from fabdiff.model.settings import Settings
from fabdiff.model.testbed import TestbedSpec
from fabdiff.nodes.hardware.perf_events import PMUS
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot
from support.running import ROOT

RECORDED = ROOT.parent / "shared/fixtures/sysfs.tar.gz"
NIC = "/sys/devices/pci0000:80/0000:80:02.0/0000:81:00.0/0000:82:08.0/0000:83:00.0"


class FakeNode:
    """A directory that stands for a node's /."""

    name = "the node"

    def __init__(self, root, agent):
        self.root = root
        self._agent = agent

    def _at(self, path):
        target = self.root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def write(self, directory, files):
        for name, content in files.items():
            self._at(f"{directory}/{name}").write_text(f"{content}\n")

    def link(self, path, target):
        self._at(target).mkdir(exist_ok=True)
        self._at(path).symlink_to(self._at(target))

    def unpack(self, name):
        if not RECORDED.exists():
            pytest.skip("the recorded sysfs trees of real machines are not beside this checkout")
        with tarfile.open(RECORDED) as archive:
            archive.extractall(self.root)
        self.root = next(
            path for path in (self.root / name, *self.root.glob(f"*/{name}")) if path.is_dir()
        )

    def read_files(self, patterns):
        argv = [self._agent, "--dump", *(glob.escape(str(self.root)) + p for p in patterns)]
        return SysfsSnapshot.from_dump(
            subprocess.run(argv, capture_output=True, check=True).stdout, str(self.root)
        )

    def add_roce_nic(self, name="mlx5_0", pci=NIC, state="4: ACTIVE", octet=1):
        device = f"/sys/class/infiniband/{name}"
        self.link(f"{device}/device", pci)
        self.write(pci, {"numa_node": 1, "local_cpulist": "4-7"})
        self.write(f"/sys/class/net/eth{octet}", {"mtu": 9000})
        self.write(device, {"fw_ver": "16.35.2000"})
        self.write(
            f"{device}/ports/1",
            {
                "state": state,
                "link_layer": "Ethernet",
                "rate": "100 Gb/sec (4X EDR)",
                "gids/0": "fe80:0000:0000:0000:0000:00ff:fe00:0001",
                "gids/3": f"0000:0000:0000:0000:0000:ffff:c000:020{octet}",
                "gids/4": "0000:0000:0000:0000:0000:0000:0000:0000",
                "gid_attrs/ndevs/0": f"eth{octet}",
                "gid_attrs/ndevs/3": f"eth{octet}",
            },
        )

    def add_cpus(self):
        """Eight CPUs; each even one and the next are one core."""
        self.write("/proc/self", {"status": "Cpus_allowed_list:\t0-7"})
        for cpu in range(8):
            siblings = {"thread_siblings_list": f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}"}
            self.write(f"/sys/devices/system/cpu/cpu{cpu}/topology", siblings)

    def add_pmus(self, vendor, family, model, units, formats, mapping=()):
        """Two sockets: CPUs 0 to 3, and 4 to 7. `mapping` has each unit's root bus on die 1."""
        cpuinfo = (
            f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: x"
        )
        self.write("/proc", {"cpuinfo": cpuinfo})
        for cpu in range(8):
            self.write(
                f"/sys/devices/system/cpu/cpu{cpu}/topology", {"physical_package_id": cpu // 4}
            )
        for index, unit in enumerate(units):
            files = {"type": 20 + index, "cpumask": "0,4"} | {
                f"format/{k}": v for k, v in formats.items()
            }
            self.write(
                f"{PMUS}/{unit}", files | ({"die1": mapping[unit]} if unit in mapping else {})
            )

    def add_intel(self, model, *, mapped=True):
        wide = model != 0x55
        formats = {
            "event": "config:0-7",
            "umask": "config:8-15",
            "ch_mask": "config:36-47" if wide else "config:36-43",
            "fc_mask": "config:48-50" if wide else "config:44-46",
        }
        units = ["uncore_iio_0", "uncore_iio_1", "uncore_iio_2", "uncore_iio_free_running_1"]
        mapping = {"uncore_iio_1": "0000:80", "uncore_iio_2": "0000:c0"} if mapped else {}
        self.add_pmus("GenuineIntel", 6, model, units, formats, mapping)

    def add_card(self, path, speed="16.0 GT/s PCIe", width=16):
        self.link(f"/sys/bus/pci/devices/{path.rpartition('/')[2]}", path)
        link = {"current_link_speed": speed, "current_link_width": width}
        self.write(path, link | {"aer_dev_fatal": "Undefined 0\nTOTAL_ERR_FATAL 0"})


def spec_of(**settings):
    return TestbedSpec.of(Settings(**settings))
