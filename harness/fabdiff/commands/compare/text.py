"""The verdict table."""

from itertools import groupby

from fabdiff.analysis.judging import NO_TRIALS
from fabdiff.analysis.result import STANDINGS, CellResult, Result
from fabdiff.base.columns import align
from fabdiff.base.units import format_rough_time, plural
from fabdiff.commands.compare.cells import (
    FIGURE_COLUMNS,
    heading_row,
    metric_row,
    remarks,
    shown,
    was_not_reached,
)
from fabdiff.model.hosts import Host
from fabdiff.report.document import Paragraph
from fabdiff.report.layout import block_lines, one_line, paragraph


def describe_host(host: Host) -> str:
    facts = [host.cpu, host.kernel and f"Linux {host.kernel}"]
    facts += [f"{role} on CPU {cpus}" for role, cpus in host.peer_cpus.items()]
    for nic in {(nic.device, nic.port): nic for nic in host.peer_nics.values()}.values():
        details = [nic.link_layer, nic.rate, nic.mtu and f"MTU {nic.mtu}"]
        details += [nic.firmware and f"firmware {nic.firmware}"]
        link = nic.card.link if nic.card else None
        details += [f"PCIe {link.gigatransfers:g} GT/s x{link.width}"] if link else []
        facts.append(f"{nic.device} port {nic.port} ({', '.join(map(str, filter(None, details)))})")
    return f"{host.name}: {', '.join(filter(None, facts))}"


def comparison(cells: list[CellResult]) -> list[str]:
    cells = sorted(cells, key=CellResult.rank)
    figures = [[metric_row(*metric) for metric in shown(cell).items()] for cell in cells]
    rows = [heading_row(one_line(cells[0].base), one_line(cells[0].new))]
    rows += [[f"  {name}", *rest] for of_cell in figures for name, *rest in of_cell]
    table = iter(align(rows, FIGURE_COLUMNS))
    lines = [next(table)]
    for cell, of_cell in zip(cells, figures, strict=True):
        lines.append(f"{cell.label}: {cell.standing()}")
        lines += [next(table) for _ in of_cell] + block_lines(
            () if was_not_reached(cell) else remarks(cell)
        )
    return lines


def summary(result: Result) -> str:
    tally = result.tally()
    counts = ", ".join(f"{tally[standing]} {standing}" for standing in STANDINGS if tally[standing])
    took = f"{plural(result.trials, 'trial')} in {format_rough_time(result.seconds)}"
    unread = f", and {result.unread_trials} cut short on disk" if result.unread_trials else ""
    return f"{counts}; {took}{unread}."


def preamble(versions: dict[str, str], hosts: list[Host]) -> list[str]:
    lines = [
        line for name, what in versions.items() for line in paragraph(what, f"{one_line(name)}: ")
    ]
    return lines + [line for host in hosts for line in paragraph(describe_host(host), "on ")]


def _unreached(result: Result) -> list[str]:
    """Said once for the run, since it may be true of hundreds of cells."""
    count = sum(map(was_not_reached, result.cells))
    return [f"In {plural(count, 'cell')}, {NO_TRIALS}."] if count else []


def run_remarks(result: Result) -> list[Paragraph]:
    return [
        *(Paragraph(f"On {a.version} ({a.cells}), {a.text}", "which wait") for a in result.advice),
        *(Paragraph(f"On {cause.new}: {cause.text}", "possible cause") for cause in result.causes),
        *(Paragraph(note, "note") for note in (*result.notes, *_unreached(result))),
    ]


def render(result: Result) -> str:
    lines = preamble(result.versions, result.hosts)
    for _, cells in groupby(result.cells, key=lambda cell: cell.new):
        lines += ["", *comparison(list(cells))]
    lines.append("")
    lines += [line for one in run_remarks(result) for line in paragraph(one.text, f"{one.lead}: ")]
    return "\n".join([*lines, summary(result), ""])
