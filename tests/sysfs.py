"""Made-up and recorded sysfs trees, read the way a node's is: through the agent."""

import glob
import subprocess
import tarfile

import pytest

from fabdiff.launch.tree import Tree
from support import ROOT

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

    def read_tree(self, patterns):
        argv = [self._agent, "--dump", *(glob.escape(str(self.root)) + p for p in patterns)]
        return Tree.from_dump(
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
