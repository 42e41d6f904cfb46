"""All of the doctor's checks, over the nodes of a testbed."""

from collections.abc import Iterator, Sequence

import msgspec

from fabdiff.commands.doctor import node, papi, providers
from fabdiff.commands.doctor.hints_file import Hints
from fabdiff.commands.doctor.result import Finding
from fabdiff.nodes.placement import Station
from fabdiff.nodes.testbed import Testbed


def _on_node(
    testbed: Testbed, stations: list[Station], versions: Sequence[str], hints: Hints | None
) -> Iterator[Finding]:
    wanted = [str(provider) for provider in testbed.settings.axes.get("provider", [])]
    if hints is None:
        yield from node.check_node(stations, needs_rdma=any(p.startswith("verbs") for p in wanted))
        yield papi.check_papi(stations[0], testbed.deployment(stations[0].role, versions[0]))
    for name in versions:
        deployment = testbed.deployment(stations[0].role, name)
        if hints is None:
            yield from providers.check_providers(stations[0], name, deployment, wanted)
        else:
            yield providers.check_hints(stations[0], name, deployment, hints)


def examine(testbed: Testbed, versions: Sequence[str], hints: Hints | None) -> Iterator[Finding]:
    """With hints, those alone are checked."""
    for one in testbed.nodes:
        stations = [station for station in testbed.stations.values() if station.node is one]
        for finding in _on_node(testbed, stations, versions, hints):
            yield msgspec.structs.replace(finding, node=one.name)
