"""Notes on the way that the traffic took: the port that was chosen, and the one that was used."""

import re
from collections.abc import Iterator

from fabdiff.analysis.samples import RunSamples, Samples
from fabdiff.model.hosts import Host, Nic, host_of
from fabdiff.model.trial import ROLES


def domains(samples: Samples) -> dict[str, str]:
    """Give the libfabric domain that each role's traffic used."""
    return {role: str(name) for role in ROLES if (name := samples.facts.get(f"domain:{role}"))}


def is_on(nic: Nic, domain: str) -> bool:
    """efa's domains add "-rdm" to the device's name, and lnx joins its links' with "+"."""
    names = filter(None, (nic.device, nic.interface))
    return any(re.search(rf"(^|\+){re.escape(name)}($|[^\w.])", domain) for name in names)


def _choices(hosts: list[Host]) -> Iterator[str]:
    for host in hosts:
        for nic in (nic for nic in host.peer_nics.values() if nic.passed_over):
            yield (
                f"On {host.name}, {nic.label} was chosen by its address and rate, and not "
                f"{', '.join(nic.passed_over)}. --device names another."
            )
    ends = [host_of(role, hosts).peer_nics.get(role) for role in ROLES]
    if len({(nic.link_layer, nic.gigabits) for nic in ends if nic}) > 1:
        client, server = (f"{nic.label}, {nic.link_layer}" for nic in ends if nic)
        yield (
            f"The ends differ: the client has {client}, and the server {server}. "
            "--device CLIENT,SERVER names the ports."
        )


def _detours(run: RunSamples) -> Iterator[str]:
    for cell in run.cells.values():
        if cell.workload.is_program or cell.provider.in_shared_memory:
            continue
        for samples in (run.of(cell.id, side.label) for side in run.header.sides):
            for role, domain in domains(samples).items():
                nic = host_of(role, run.header.host_sets()[samples.hosts]).peer_nics.get(role)
                if nic and not is_on(nic, domain):
                    used = f"The traffic of {cell.provider.core} used the domain {domain}"
                    yield (
                        f"{used}, which may not be {nic.device}. The pinning and the counters are "
                        "that device's; --device names another."
                        if cell.uses_nic
                        else f"{used}, and not the port of {nic.device}. --device {nic.device} "
                        "moves it there."
                    )


def of_run(run: RunSamples) -> list[str]:
    config, cells = run.header.config, run.cells.values()
    meets_a_nic = config.device or config.port or any(cell.uses_nic for cell in cells)
    notes = [note for hosts in run.header.host_sets() for note in _choices(hosts) if meets_a_nic]
    return list(dict.fromkeys([*notes, *_detours(run)]))
