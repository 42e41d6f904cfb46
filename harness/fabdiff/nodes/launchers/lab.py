"""`--on lab`: all ranks in one QEMU guest with Soft-RoCE, no network, and our files read-only."""

import base64
import os
import platform
import re
import shutil
from contextlib import nullcontext
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.model.settings import NodeSettings
from fabdiff.nodes.agent import NodeCommand, agent_program, this_machine
from fabdiff.nodes.launchers import lab_image
from fabdiff.nodes.launchers.launcher import Launcher

_QEMU = "qemu-system-x86_64"
_PACKAGES = "qemu-system-x86, iproute2 and ibverbs-providers"


def can_use_kvm(cpuinfo: str, device: Path = Path("/dev/kvm")) -> bool:
    """Check the CPU's flags too, since some hosts have a /dev/kvm that cannot run a guest."""
    has_flag = re.search(r"^flags\s*:.*\b(vmx|svm)\b", cpuinfo, re.MULTILINE)
    return bool(has_flag) and os.access(device, os.R_OK | os.W_OK)


def command() -> NodeCommand:
    image = lab_image.directory()
    agent = base64.b64encode(os.fsencode(agent_program())).decode()
    kvm = can_use_kvm(Path("/proc/cpuinfo").read_text())
    # Without a trusted TSC, every clock read in the guest would be a syscall.
    boot = "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable clocksource=tsc"
    options = [
        ("-accel", "kvm" if kvm else "tcg,thread=multi"),
        ("-cpu", "host" if kvm else "Nehalem"),
        ("-smp", "2"),
        ("-m", "2G"),
        ("-nodefaults", "-no-user-config", "-no-reboot"),
        ("-display", "none"),
        ("-nic", "none"),
        ("-kernel", str(image / lab_image.KERNEL)),
        ("-initrd", str(image / lab_image.INITRAMFS)),
        ("-append", f"{boot} fabdiff_agent={agent}"),
        ("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        ("-chardev", "file,id=console,path=/dev/stderr,append=on"),
        ("-serial", "chardev:console"),
        ("-chardev", "stdio,id=agent,signal=off"),
        ("-device", "virtio-serial-pci"),
        ("-device", "virtserialport,chardev=agent"),
    ]
    argv = [_QEMU, *(word for option in options for word in option)]
    fix = f"The lab needs {_PACKAGES}, and 2 GB of memory. To make its image again, delete {image}."
    # An emulated guest now and then crashes while it boots, or locks up without a word.
    return NodeCommand("the lab", argv, patience=120, fix=fix, blind_to_eof=True, tries=3)


def launcher(argument: str, settings: NodeSettings) -> Launcher:
    if argument:
        raise UsageError("--on lab takes nothing after it.")
    if platform.machine() != "x86_64":
        raise UsageError("the lab runs this machine's programs, and needs an x86-64 machine.")
    for program in (_QEMU, "rdma"):
        if not shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"):
            raise UsageError(f"the lab needs {program}. Install {_PACKAGES}.")
    # By default rxm sizes its CQ for more peers than Soft-RoCE's largest CQ can hold.
    variables = {"FI_UNIVERSE_SIZE": "16"}
    return Launcher(
        lambda ranks: nullcontext([command()]),
        runs_on=this_machine,
        emulated=True,
        slowness=6,
        trial_overhead=1.2,
        variables=variables,
    )
