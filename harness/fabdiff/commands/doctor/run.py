"""All of the doctor's checks, over the nodes of a testbed."""

from collections.abc import Iterator, Sequence

import msgspec

from fabdiff.commands.doctor import calibrate, node, providers
from fabdiff.commands.doctor.result import Diagnosis, Finding
from fabdiff.drivers.driver import TestbedRequest
from fabdiff.drivers.native.driver import NativeTestbed, open_native
from fabdiff.model.settings import Settings
from fabdiff.model.version import Version
from fabdiff.nodes.launchers import find_launcher
from fabdiff.nodes.placement import Placement
from fabdiff.store.hints_file import Hints


def _on_node(
    driven: NativeTestbed, placements: list[Placement], versions: Sequence[str], hints: Hints | None
) -> Iterator[Finding]:
    wanted = [str(provider) for provider in driven.testbed.settings.axes.get("provider", [])]
    if hints is None:
        yield from node.check_node(
            placements, needs_rdma=any(p.startswith("verbs") for p in wanted)
        )
        yield providers.check_papi(driven.deployment(placements[0].rank, versions[0]))
    for name in versions:
        deployment = driven.deployment(placements[0].rank, name)
        if hints is None:
            yield from providers.check_providers(placements[0], name, deployment, wanted)
        else:
            yield providers.check_hints(placements[0], name, deployment, hints)


def examine(
    driven: NativeTestbed, versions: Sequence[str], hints: Hints | None
) -> Iterator[Finding]:
    """Check every node. If `hints` are given, check only the hints."""
    for one in driven.testbed.nodes:
        placements = [
            placement for placement in driven.testbed.placements.values() if placement.node is one
        ]
        for finding in _on_node(driven, placements, versions, hints):
            yield msgspec.structs.replace(finding, node=one.name)


def run_doctor(
    settings: Settings, versions: Sequence[Version], hints: Hints | None, *, calibrating: bool
) -> Diagnosis:
    request = TestbedRequest(find_launcher(settings), settings, versions)
    with open_native(request) as ((driven,), _):
        if calibrating:
            provider = str(settings.axes.get("provider", ["verbs"])[0])
            findings = calibrate.calibrate(driven, versions[0].name, provider)
        else:
            findings = examine(driven, [version.name for version in versions], hints)
        return Diagnosis(findings=list(findings))
