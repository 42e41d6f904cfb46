"""Per-message figures in a window that ends with messages still in flight."""

import json

import pytest

from fabdiff.analysis.judging import judge_run
from support.made_up import header_of, pairs_of, samples_of
from support.running import EXAMPLE, ROOT, trials_in

OVERRUN = {"workload": "overrun"}


@pytest.mark.parametrize(
    "run", [EXAMPLE, ROOT / "tests/released/format-1/work/lab"], ids=["example", "lab"]
)
def test_a_stalled_sender_rings_one_doorbell_a_send(fabdiff, run):
    stalled = [t for t in trials_in(run) if t["client"]["sent"] > 1.3 * t["server"]["messages"]]
    assert any(trial["kind"] == "counting" for trial in stalled)
    cells = json.loads(fabdiff("report", run, "--format=json").stdout)["cells"]
    metrics = next(c for c in cells if c["cell"].items() >= (OVERRUN | {"size": 128}).items())[
        "metrics"
    ]
    for side in ("base", "new"):
        assert metrics["doorbells_per_msg"][side] == pytest.approx(1)
        assert metrics["cqes_per_msg"][side] == pytest.approx(2, rel=0.1)
    assert 0.85 < metrics["pcie_model_bytes_per_msg"]["ratio"] < 1.18


def test_each_peers_work_is_divided_by_the_messages_that_it_handled():
    trials = pairs_of(OVERRUN, 1, "counting", base={"calls": 2}, new={"calls": 2})
    for trial in trials:
        # As on tcp, where the socket buffers what the receiver has yet to take.
        trial["client"]["sent"] *= 5
        trial["client"]["meters"]["syscalls"]["counts"]["sendto"] *= 5
    (cell,) = judge_run(samples_of(header_of([OVERRUN]), trials)).cells
    assert cell.metrics["syscalls_per_msg"].new == pytest.approx(2)
    assert cell.syscalls["sendto"]["new"] == pytest.approx(2)
