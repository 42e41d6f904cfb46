"""A cell's traffic in plain words, for a reader who does not know the workloads by name."""

import re
from collections.abc import Mapping

from fabdiff.base.units import format_size
from fabdiff.model.catalogue import AXES, CATALOGUE, Catalogue, Value
from fabdiff.report.document import Paragraph

_STREAM = "a one-way stream of {}, with --window in flight and a receive posted for each"
# These stand in for the catalogue's summaries that lean on another, or on their workload's name.
_PLAIN = {
    "stream": _STREAM.format("sends"),
    "tagged": _STREAM.format("tagged sends"),
    "iov": _STREAM.format("sends of --iovs pieces"),
    "pingpong": "a ping-pong, in which latency is half a round trip",
    "tagged-pingpong": "a ping-pong of tagged messages, in which latency is half a round trip",
    "overrun": "a sender with no flow control, and a receiver that posts only --receives "
    "receives and pauses for --pause after every --pause-every messages",
    "contend": "a stream into one CQ, which --threads threads poll between their own work",
    "overlap": "round trips, with --compute of computation while each is pending",
    "fanin": "streams over --connections connections into one receiver",
    "failover": "a peer fails (--fault), and the survivor has to notice and connect again",
    "incast": "--ranks processes, of which all but one stream to that one",
    "alltoall": "each of --ranks processes sends to every other, in rounds",
    "duplex": "both sides send --window tagged messages at once, as in osu_bibw",
    "regmr": "fi_mr_reg and fi_close of a buffer, which count as one message",
    "av": "fi_av_insert of --addresses addresses, and then fi_av_remove of each",
}
_NEVER_WAITING = ("contend", "regmr", "av")
_FLAG = re.compile(r"--([a-z][a-z-]*)")


def _of_a_program(values: Mapping[str, Value]) -> str:
    given = ", ".join(f"{name}={value}" for name, value in values.items() if name != "workload")
    return f"the user's own program, and the figures that it gives{given and f' for {given}'}."


def describe(values: Mapping[str, Value], catalogue: Catalogue = CATALOGUE) -> str:
    """Say what a cell does. A run's own catalogue may have workloads that this fabdiff lacks."""
    name = str(values.get("workload"))
    workload = catalogue.workload_by_name.get(name)
    wait = catalogue.wait_by_name.get(str(values.get("wait")))
    if workload and workload.has_seeds:
        endpoint = f"FI_EP_{str(values.get('endpoint')).upper()}"
        return f"{workload.summary}, on the provider {values.get('provider')}, {endpoint}."
    if not workload or workload.is_program or not wait:
        return _of_a_program(values)
    size = format_size(int(values.get("size", 0)))
    text = _PLAIN.get(name) or workload.summary.partition("; see --")[0]
    text += f". Payloads of {size}" if name != "av" else ". It runs"
    text += (
        f" on the provider {values.get('provider')}, FI_EP_{str(values.get('endpoint')).upper()}"
    )
    text += "." if name in _NEVER_WAITING else f". When the CQ is empty: {wait.summary}."
    named = {"workload", "provider", "endpoint", "wait", "size"}
    named |= {flag.replace("-", "_") for flag in _FLAG.findall(text)}
    text = _FLAG.sub(lambda flag: str(values.get(flag[1].replace("-", "_"), flag[0])), text)
    others = [
        f"{axis}={value} ({AXES[axis].help})"
        for axis, value in values.items()
        if axis in AXES and axis not in named and value != AXES[axis].default
    ]
    return f"{text} Also {'; '.join(others)}." if others else text


def paragraph(values: Mapping[str, Value], catalogue: Catalogue = CATALOGUE) -> Paragraph:
    """Give the line for a report. A cell's label tells it from another of the same kind."""
    kind = (values.get(axis) for axis in ("workload", "wait", "provider"))
    return Paragraph(describe(values, catalogue), "traffic", topic=("traffic", *kind))
