"""The meanings of the metrics and of fabdiff's own words, for those that a report uses."""

import re

from fabdiff.model.metrics import EXACT_METRICS, METRICS, PARSED_METRICS, STARTUP_PARTS, Metric
from fabdiff.report.document import Block, Paragraph, Section

ABOUT = (
    "This report comes from fabdiff, a tool that runs the same traffic on several versions of "
    "libfabric, side by side, and tells real changes from noise."
)

_METRICS = PARSED_METRICS | EXACT_METRICS | METRICS
# These stand in for the help that leans on the metric before it in the reference.
_PLAIN = {
    "gbit_per_s": "the payload delivered each second",
    "latency_p99_us": "the 99th percentile of the latency",
    "user_us_per_msg": "the CPU time in user mode",
    "sys_us_per_msg": "the CPU time in the kernel",
    "work_requests_per_msg": "the work requests given to ibv_post_send",
    "sges_per_msg": "the scatter-gather entries given to ibv_post_send",
    "pcie_device_read_bytes_per_msg": "the data that the NICs read from memory",
    "pcie_mmio_write_bytes_per_msg": "the data that the CPUs wrote to the NICs",
    "pcie_device_write_bytes_per_msg": "the data that the NICs wrote to memory",
    "pcie_link_share": "the traffic of the busiest PCIe link, over its capacity",
    "pcie_model_bytes_per_msg": "the bytes on the PCIe buses, with headers",
    "pcie_model_to_device_bytes_per_msg": "the PCIe bytes that go to the NICs",
    "pcie_model_to_host_bytes_per_msg": "the PCIe bytes that go to the hosts",
    "neighbour_errors": "the AER errors of the --neighbour card",
    "alongside_value": "the last number that the --alongside command printed",
    "descriptors_per_client": "the descriptors that the server gained for each client",
    "latency_us": "the latency, as the program printed it",
    "us_per_transfer": "the time of a transfer, as the program printed it",
    "bytes_per_s": "the bandwidth, as the program printed it",
} | {f"startup_{part}_ms": f"the start-up time in {text}" for part, text in STARTUP_PARTS.items()}

# Each word has the pattern that finds it in a report, and its meaning.
_WORDS = {
    "cell": ("cells?", "one kind of traffic: a workload, provider, way of waiting and size"),
    "rank": ("ranks?", "one of the processes that exchange the traffic"),
    "trial, start": ("trials?|starts", "one fresh start of all processes, on one version"),
    "pair": ("pairs?", "a trial of each version; a change is the median over the pairs"),
    "in turns": ("in turns", "the two trials of a pair ran in alternate slices of about 1 ms"),
    "in lockstep": ("in lockstep", "the processes took fixed steps, so that counts repeat"),
    "gate": ("gates?", "a metric that decides a verdict; the others only explain"),
    "suspect": ("suspect", "it looks worse, but the run ended before that was proven"),
    "open": (r"\d open", "the run ended before a loss was ruled out"),
    "bounded": ("bounded", "a loss of twice the margin is ruled out, but not one of the margin"),
    "long trial": (
        "long trial",
        "one that runs for a second or 100,000 messages, and a quarter more",
    ),
    "not worse": ("not worse", "a loss is ruled out, but a gain is not"),
    "modelled": ("modelled", "worked out from the counted verbs calls, and not measured"),
    "floor": ("floor", "the same traffic over plain TCP or verbs, with no libfabric"),
    "RNR": (
        "RNR|receiver-not-ready",
        "receiver not ready: a message found no posted receive, so its sender has to wait",
    ),
    "descriptor spin": (
        "[Dd]escriptor spin",
        "a CQ's descriptor stays readable with no work, so the process never sleeps",
    ),
    "lost wake-up": ("lost wake-ups?", "a sleep ran to its timeout though work was waiting"),
}


def _meaning(metric: Metric) -> str:
    return f"{_PLAIN.get(metric.name, metric.help)} ({metric.unit}; {metric.direction} is better)."


def sections(report: str) -> list[Section]:
    """Explain what the text of a report uses, the metrics first and in their order there."""
    text = " ".join(report.split())
    names = (word for word in dict.fromkeys(re.findall(r"\w+", text)) if word in _METRICS)
    blocks: list[Block] = [Paragraph(_meaning(_METRICS[name]), name) for name in names]
    blocks += [
        Paragraph(f"{meaning}.", word)
        for word, (pattern, meaning) in _WORDS.items()
        if re.search(rf"(?<![\w-])({pattern})\b", text)
    ]
    return [Section("Terms", blocks)] if blocks else []
