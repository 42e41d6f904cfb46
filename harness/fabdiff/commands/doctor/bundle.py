"""What a maintainer of fabdiff needs to mend a problem on nodes that they cannot reach."""

from collections.abc import Sequence

import msgspec

from fabdiff import __version__
from fabdiff.commands.doctor.result import Finding
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.drivers.native.driver import NativeTestbed
from fabdiff.model.hosts import Host, Nic
from fabdiff.model.privacy import Public
from fabdiff.model.run import Setup
from fabdiff.model.settings import Settings
from fabdiff.model.trial import ROLES, Trial
from fabdiff.model.version import Version
from fabdiff.nodes.hardware import nic
from fabdiff.nodes.hardware.perf_events import PMUS
from fabdiff.report.request import ANONYMIZED


class Bundle(msgspec.Struct, kw_only=True):
    format: int = 1
    fabdiff: Public = __version__
    privacy: Public = ANONYMIZED
    findings: list[Finding]
    config: Settings
    hosts: list[Host]
    ports: dict[Public, list[Nic]]  # by role, all that its node has
    pmus: dict[Public, list[Public]]
    versions: list[Setup]
    trials: list[Trial]


def make_bundle(
    driven: NativeTestbed,
    settings: Settings,
    versions: Sequence[Version],
    findings: Sequence[Finding],
    trials: Sequence[Trial],
) -> Bundle:
    setups = [driven.setup_of(version) for version in versions]
    trees = {role: driven.testbed.placements[role].sysfs for role in ROLES}
    bundle = Bundle(
        findings=list(findings),
        config=settings,
        hosts=driven.hosts(),
        ports={role: list(nic.all_ports(tree)) for role, tree in trees.items()},
        pmus={
            role: sorted(path.split("/")[-2] for path in tree.glob(f"{PMUS}/*/type"))
            for role, tree in trees.items()
        },
        versions=setups,
        trials=list(trials),
    )
    return Anonymizer([bundle, *setups]).clean(bundle)
