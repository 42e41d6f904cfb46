"""An edit to one workload concerns only the cells that run its code."""

import shutil

import pytest

from fabdiff.commands.history.judging import judge_history
from fabdiff.commands.history.timeline import read_timeline
from fabdiff.drivers.native.digests import FOR_PROGRAMS, of_sources
from support.fake_driver import compare
from support.running import ROOT

AXES = {"workload": ["stream", "write"]}


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("workloads/av.c", {"av"}),
        ("workloads/failover/victim.c", {"failover"}),
        ("workloads/rma.c", {"read", "write", "atomic"}),
        ("workloads/work.h", {"contend", "overlap"}),
        ("workloads/all.c", set()),
        ("agent/agent.c", set()),
        ("workloads/workload.c", {"shared"}),
        ("core/session.h", {"shared"}),
        ("tap/libc.c", {"shared"}),
    ],
)
def test_an_edit_changes_the_digests_of_the_code_that_uses_the_file(tmp_path, file, changed):
    bench = shutil.copytree(ROOT / "bench", tmp_path / "bench")

    def digests():
        found = of_sources(bench, FOR_PROGRAMS)
        return {("shared", found.shared), *found.workloads.items()}

    before, for_programs = digests(), of_sources(bench).shared
    (bench / file).write_text((bench / file).read_text() + "/* An edit. */\n")
    assert {name for name, _ in digests() - before} == changed
    is_shared = "shared" in changed or file.startswith("agent/")
    assert (of_sources(bench).shared != for_programs) == is_shared


@pytest.mark.parametrize(
    ("edited", "kept"), [("stream", [0, 4]), ("write", [4, 0]), ("av", [4, 4])]
)
def test_only_an_edited_workloads_cells_lose_their_earlier_pairs(night, fake, edited, kept):
    night("5e4", trials=4, axes=AXES)
    fake.workload_code[edited] = "edited"
    cells = night("5e4", trials=4, axes=AXES).baseline.cells
    assert [cell.metrics["msgs_per_s"].earlier_pairs for cell in cells] == kept


@pytest.mark.parametrize(
    ("is_shared", "events"),
    [
        (False, {("method", "workload write"): {"write"}, ("machine",): {"stream"}}),
        (True, {("method", "benchmark"): {"stream", "write"}}),
    ],
)
def test_a_step_is_put_down_to_the_method_only_in_the_edited_cells(fake, out, is_shared, events):
    for night in range(20):
        if night == 10:
            fake.figures = lambda job, version: {"rate": 5e4}
            fake.workload_code["write"] = "edited"
            fake.code = "edited" if is_shared else fake.code
        compare(out / f"{night:02}", trials=2, axes=AXES, gates=["msgs_per_s"], counting=False)
    assert {
        (event.cause, *event.changed): {e.cell.partition(",")[0] for e in event.effects}
        for event in judge_history(read_timeline(out)).events
    } == events
