"""What the reports of several commands share: the versions, the machines and the set-up."""

import re
import shlex
from collections.abc import Sequence

from fabdiff.analysis.notes import describe_side
from fabdiff.base.text import plural
from fabdiff.model.experiment import Side
from fabdiff.model.hosts import Host
from fabdiff.model.run import Header
from fabdiff.model.trial import CLIENT, SERVER
from fabdiff.report.document import Block, Paragraph, Section

LAB = "QEMU and Soft-RoCE"
# An anonymized source or command tells a reader nothing.
_STAND_IN = re.compile(r"/path/\d|command-\d|\(withheld\)")
_WITHHELD_SOURCE = re.compile(r",? from (git:)?/path/[^\s,;]*")


def _cpus(host: Host) -> list[str]:
    """Say which CPUs a host's ranks used. Many clients share one phrase."""
    if not any(host.peer_cpus.values()):
        return []
    clients = {rank: cpus for rank, cpus in host.peer_cpus.items() if rank != SERVER}
    if clients.keys() <= {CLIENT}:
        return [f"{rank} on CPU {cpus}" for rank, cpus in host.peer_cpus.items()]
    used = ",".join(dict.fromkeys(clients.values()))
    server = [f"server on CPU {host.peer_cpus[SERVER]}"] if SERVER in host.peer_cpus else []
    return [f"{plural(len(clients), 'client')} on CPU {used}", *server]


def describe_host(host: Host) -> str:
    facts = [host.cpu, host.kernel and f"Linux {host.kernel}"]
    facts += _cpus(host)
    if state := host.deepest_idle_state:
        facts.append(f"idle states down to {state[0]} ({state[1]} us to wake)")
    for nic in {(nic.device, nic.port): nic for nic in host.peer_nics.values()}.values():
        details = [nic.link_layer, nic.rate, nic.mtu and f"MTU {nic.mtu}"]
        details += [nic.firmware and f"firmware {nic.firmware}"]
        link = nic.card.link if nic.card else None
        details += [f"PCIe {link.gigatransfers:g} GT/s x{link.width}"] if link else []
        details += [f"completion interrupt on CPU {nic.interrupt.cpus}"] if nic.interrupt else []
        facts.append(f"{nic.device} port {nic.port} ({', '.join(map(str, filter(None, details)))})")
    return ", ".join(filter(None, facts))


def machines(hosts: list[Host], *, emulated: bool) -> list[Block]:
    named = ((LAB if emulated else host.name, describe_host(host)) for host in hosts)
    return [
        Paragraph(facts, f"on {name}") if facts else Paragraph(name, "on") for name, facts in named
    ]


def what_ran(versions: dict[str, str], hosts: list[Host], *, emulated: bool) -> list[Block]:
    described = (Paragraph(what, name) for name, what in versions.items())
    return [*described, *machines(hosts, emulated=emulated)]


def untitled(*parts: str | Sequence[Block]) -> list[Section]:
    """Make sections for the text's frame, each from a sentence or from blocks."""
    return [Section("", [Paragraph(part)] if isinstance(part, str) else part) for part in parts]


def by_release(header: Header) -> list[Side]:
    """List the sides: the base, the others from the oldest release on, and last the floor."""

    def age(side: Side) -> tuple[bool, list[int]]:
        release = header.versions[side.client].version.release
        return side.is_floor, [int(part) for part in re.findall(r"[0-9]{1,9}", release)[:3]]

    return [header.sides[0], *sorted(header.sides[1:], key=age)]


def public_name(header: Header, label: str) -> str:
    """Name a side by its release, since a maintainer does not know the user's own names."""
    side = header.side(label)
    releases = [header.versions[other.client].version.release for other in header.sides]
    release = header.versions[side.client].version.release
    if side.client != side.server or header.is_imported:
        return label
    if release in label and label != f"conda-{release}":
        return label
    return release if releases.count(release) == 1 else f"{label} ({release})"


def emulation(*, emulated: bool) -> list[Block]:
    """Warn, before any figure, of a run that had no real hardware."""
    text = (
        f"This ran on {LAB} (--on lab), not on real hardware. Its counts are real, but its "
        "times are emulated, and only a very large change in them means anything."
    )
    return [Paragraph(text)] if emulated else []


def set_up(header: Header) -> Section:
    blocks: list[Block] = []
    for side in by_release(header):
        setup = header.versions[side.client]
        facts = [_WITHHELD_SOURCE.sub("", describe_side(header, side))]
        if setup.version.source.startswith("git:") and setup.version.origin:
            facts.append(f"commit {setup.version.origin[:12]}")
        if not setup.version.is_raw:
            facts.append(f"sha256 {setup.version.sha256[:12]}")
        if setup.libibverbs and any(cell.uses_verbs for cell in header.matrix()):
            facts.append(setup.libibverbs.rpartition("/")[2])
        if (build := setup.version.build) and not _STAND_IN.search(build):
            facts.append(f"built by `{build}`")
        blocks.append(Paragraph(", ".join(facts), side.label))
    inherited = {k: v for setup in header.versions.values() for k, v in setup.inherited.items()}
    if variables := ", ".join(f"{name}={value}" for name, value in inherited.items()):
        blocks.append(Paragraph(variables, "from the site"))
    compilers = ", ".join(dict.fromkeys(setup.compiler for setup in header.versions.values()))
    made = f"fabdiff {header.fabdiff} and {compilers}, on {header.created[:10]}"
    blocks += machines(header.all_hosts(), emulated=header.emulated)
    blocks.append(Paragraph(made, "with"))
    if not _STAND_IN.search(command := shlex.join(header.command)):
        blocks.append(Paragraph(command, "whole run"))
    return Section("Set-up", blocks)
