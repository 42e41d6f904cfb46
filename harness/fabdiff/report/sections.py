"""What the reports of several commands share: the machines, the set-up, and how to repeat a run."""

from fabdiff.analysis.notes import as_typed, describe_side
from fabdiff.base.text import plural
from fabdiff.model.cells import Cell
from fabdiff.model.flags import as_flags
from fabdiff.model.hosts import Host
from fabdiff.model.run import Header, Side
from fabdiff.model.settings import RESUMABLE
from fabdiff.model.trial import CLIENT, SERVER
from fabdiff.model.version import Version
from fabdiff.report.document import Block, Commands, Paragraph, Section
from fabdiff.report.layout import one_line, paragraph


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
    return ": ".join(filter(None, [host.name, ", ".join(filter(None, facts))]))


def preamble(versions: dict[str, str], hosts: list[Host]) -> list[str]:
    lines = [
        line for name, what in versions.items() for line in paragraph(what, f"{one_line(name)}: ")
    ]
    return lines + [line for host in hosts for line in paragraph(describe_host(host), "on ")]


def public_name(header: Header, label: str) -> str:
    """Name a side by its release, since a maintainer does not know the user's own names."""
    side = header.side(label)
    releases = [header.versions[one.client].version.release for one in header.sides]
    release = header.versions[side.client].version.release
    if side.client != side.server or release in label or header.is_imported:
        return label
    return release if releases.count(release) == 1 else f"{label} ({release})"


def machines(hosts: list[Host]) -> list[Block]:
    return [Paragraph(describe_host(host), "on") for host in hosts]


def set_up(header: Header) -> Section:
    blocks: list[Block] = []
    for side in header.sides:
        setup = header.versions[side.client]
        facts = [describe_side(header, side)]
        if setup.version.source.startswith("git:") and setup.version.origin:
            facts.append(f"commit {setup.version.origin[:12]}")
        if not setup.version.is_raw:
            facts.append(f"sha256 {setup.version.sha256[:12]}")
        if setup.libibverbs and any(cell.uses_verbs for cell in header.matrix()):
            facts.append(setup.libibverbs.rpartition("/")[2])
        blocks.append(Paragraph(", ".join(facts), side.label))
    if inherited := {k: v for one in header.versions.values() for k, v in one.inherited.items()}:
        blocks.append(
            Paragraph(", ".join(f"{k}={v}" for k, v in inherited.items()), "from the site")
        )
    compilers = ", ".join(dict.fromkeys(setup.compiler for setup in header.versions.values()))
    made = f"fabdiff {header.fabdiff} and {compilers}, on {header.created[:10]}"
    return Section("Set-up", [*blocks, *machines(header.all_hosts()), Paragraph(made, "with")])


def _adding(version: Version) -> list[str]:
    source = version.source
    if source.startswith("git:") and version.origin:
        source = f"{source.rpartition('@')[0] or source}@{version.origin}"
    return [
        *("fabdiff", "versions", "add", version.name, source),
        *([f"--build={version.build}"] if version.build else []),
        *(f"--env={name}={value}" for name, value in version.env.items()),
        *([f"--api={version.api}"] if version.api else []),
        *(["--own-rdma-core"] if version.own_rdma_core else []),
    ]


def _measuring(header: Header, sides: list[str], cell: Cell, gate: str | None) -> list[str]:
    settings = header.config.replace(on=header.on, gates=[gate] if gate else [])
    flags = as_flags(header.mode, settings, cell, without=RESUMABLE)
    hints = [f"--hints={settings.hints}"] if settings.hints else []
    return ["fabdiff", header.mode, *sides, *flags, *hints]


def _as_named(side: Side) -> str:
    return side.client if side.client == side.server else f"{side.client}:{side.server}"


def reproduction(
    header: Header, labels: list[str], cell: Cell, gate: str | None, *flags: str
) -> Commands:
    """Return the commands that repeat one cell without the user's config."""
    sides = [header.side(label) for label in labels]
    used = dict.fromkeys(name for side in sides for name in (side.client, side.server))
    versions = [header.versions[name].version for name in used]
    return Commands(
        [
            *(_adding(version) for version in versions if not version.is_raw),
            [*_measuring(header, list(map(_as_named, sides)), cell, gate), *flags],
        ]
    )


def repetition(header: Header, labels: list[str], cell_id: str, gate: str | None) -> list[str]:
    """Return the command that repeats one cell, for the user who made the run."""
    cell = next(cell for cell in header.matrix() if cell.id == cell_id)
    return _measuring(header, [as_typed(header, label) for label in labels], cell, gate)
