"""What a reader should know of exact counts and profiles: what they miss, and what is lacking."""

from collections.abc import Iterator, Mapping

import numpy as np

from fabdiff.analysis.explain.cell_data import CellData
from fabdiff.analysis.gates import EXACT_TOLERANCE, count_spread
from fabdiff.analysis.notes import difference
from fabdiff.analysis.result import MetricResult
from fabdiff.analysis.samples import RunSamples
from fabdiff.model.metrics import EXACT_METRICS, LIB_INSTRUCTIONS
from fabdiff.model.run import Setup
from fabdiff.stats.verdicts import Verdict

_MOST_POLLS_PER_MESSAGE = 200
BLIND_SPOTS = (
    "These are counts of work in user space, and not times. They cannot see the kernel's time, "
    "cache misses, or cache lines that cores share; a run without --exact can."
)


def _toolchains(setups: Mapping[str, Setup]) -> Iterator[str]:
    compilers = {name: setup.library_compiler for name, setup in setups.items()}
    flags = {name: setup.library_flags for name, setup in setups.items()}
    builds = {name: setup.version.build for name, setup in setups.items()}
    for what, told in (("compiler", compilers), ("set of flags", flags), ("command", builds)):
        known: dict[str, str | None] = {name: text for name, text in told.items() if text}
        yield from difference(f"{what} that built libfabric", known)
    sources = {setup.version.source.partition(":")[0] for setup in setups.values()}
    is_one_library = len({setup.version.sha256 for setup in setups.values()}) == 1
    if not (all(flags.values()) or all(builds.values()) or is_one_library or sources == {"conda"}):
        silent = " and ".join(name for name, text in flags.items() if not text)
        yield f"The flags that built {silent} are not recorded. Other flags change the counts."


def of_run(run: RunSamples) -> list[str]:
    header = run.header
    samples = [run.of(key, side.label) for key in run.cells for side in header.sides]
    notes = [] if header.is_timed or header.method.patch else [BLIND_SPOTS]
    if any(one.profiles for one in samples):
        notes += _toolchains({n: s for n, s in header.versions.items() if not s.version.is_raw})
    if any(costs.lacks_kernel for one in samples for costs in one.profiles.get("sampled", ())):
        notes.append("perf sampled user mode only; kernel.perf_event_paranoid=1 adds the kernel.")
    return notes


def _where_symbols_are(setup: Setup) -> str:
    source = setup.version.source
    if source == "system" or source.startswith("debian:"):
        return (
            "Install libfabric1-dbgsym (Debian, from its debug archive) or libfabric-debuginfo "
            "(RHEL), or compare conda-forge's builds, which keep theirs"
        )
    return "Use a build that is not stripped: no -s, and `make install` for `make install-strip`"


def _stripped(data: CellData) -> Iterator[str]:
    """Name what lacks symbols: libfabric always, and another library if its cost changed."""
    changed = {row.object for rows in data.functions.values() for row in rows if row.changed}
    for index, version in enumerate((data.base, data.new)):
        for name in sorted({n for found in data.profiles.values() for n in found.stripped[index]}):
            lack = f"{name} has no symbols, so only its total is given"
            if name.startswith("libfabric"):
                yield f"{version.label}'s {lack}. {_where_symbols_are(version.setup)}."
            elif name in changed:
                yield f"{lack}. Install its debug symbols."


def _inexact(data: CellData, metrics: Mapping[str, MetricResult]) -> Iterator[str]:
    is_open = any(m.gate and m.verdict is Verdict.INCONCLUSIVE for m in metrics.values())
    for version in (data.base, data.new):
        if not len(values := version.samples.values(LIB_INSTRUCTIONS)):
            continue
        polls = max((one.cq_reads for one in version.samples.profiles.get("exact", ())), default=0)
        if polls > _MOST_POLLS_PER_MESSAGE:
            yield (
                f"{version.label} polls {polls:,.0f} times for each message, as when a provider "
                "waits to resend. Its count is mostly that waiting."
            )
        spread = count_spread(EXACT_METRICS[LIB_INSTRUCTIONS], version.samples)
        share = spread / float(np.min(values))
        if share > EXACT_TOLERANCE and (is_open or len(values) > 1):
            yield (
                f"{version.label}'s count is not exact: it varies by {share:.1%}, since the kernel "
                "or the device delivers its traffic at its own pace. The verdict allows for that."
            )


def of_cell(data: CellData, metrics: Mapping[str, MetricResult]) -> Iterator[str]:
    yield from dict.fromkeys(_stripped(data))
    if data.is_exact:
        yield from _inexact(data, metrics)
    gaps = data.base.samples.no_profile | data.new.samples.no_profile
    for kind, reason in gaps.items():
        if kind not in data.profiles:
            yield f"There is no {kind} profile: {reason.rstrip('.')}."
