"""Reading what programs print, and reporting on output that was saved without fabdiff."""

import json

import pytest

from fabdiff.model import outputs
from fabdiff.model.program import Program

pytestmark = pytest.mark.charts

OSU = """
# OSU MPI Latency Test v7.4
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)
0                       {}
4096                    9.50
"""
SAMPLES = {
    "osu": (OSU.format(2.25), [(0, {"latency_us": 2.25}), (4096, {"latency_us": 9.5})]),
    "osu_bw": (
        "# OSU MPI Bandwidth Test v5.3\n# Size      Bandwidth (MB/s)\n1024   12.50\n",
        [(1024, {"bytes_per_s": 12.5e6})],
    ),
    "osu_barrier": (
        "# OSU MPI Barrier Latency Test v5.3\n# Avg Latency(us)\n   7.00\n",
        [(None, {"latency_us": 7})],
    ),
    "imb": (
        "# Benchmarking Sendrecv \n# #processes = 2 \n"
        "  #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec\n"
        "      64         1000         1.00         3.00         2.00        42.00\n",
        [(64, {"latency_us": 2, "bytes_per_s": 42e6})],
    ),
    "netpipe": (
        "  0:    1024 bytes     20 times -->    781.25 Mbps in      10.00 usec\n",
        [(1024, {"latency_us": 10, "bytes_per_s": 1024e5})],
    ),
    "netpipe's file": (
        "    1024 781.250000   0.00001000\n",
        [(1024, {"latency_us": 10, "bytes_per_s": 1024e5})],
    ),
    "fabtests": (
        "bytes   iters   total       time     MB/sec    usec/xfer   Mxfers/sec\n"
        "1.5k    10k     29m         0.20s    153.60      10.00       0.10\n",
        [(1536, {"us_per_transfer": 10, "bytes_per_s": 153.6e6})],
    ),
    "json": (
        'starting\n{"size": 8, "gbit": 3, "p99": {"value": 5, "unit": "ms"}, "ok": true}\n',
        [(8, {"gbit": 3, "p99": 5})],
    ),
    "json in lines": ('[\n  {"size": 1,\n   "wall_s": 2}\n]\n', [(1, {"own_wall_s": 2})]),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_recognised_and_read_in_our_units(name, ending):
    text, expected = SAMPLES[name]
    readings = outputs.read(f"a warning\n{text}".replace("\n", ending), Program(run=""))
    assert [(r.size, {m.name: v for m, v in r.figures.items()}) for r in readings] == expected


def test_a_rate_in_json_is_better_when_it_is_more():
    text = '{"gbit": 1, "p99": 1, "score": {"value": 1, "better": "more"}, "tx": {"error_rate": 1}}'
    (reading,) = outputs.read(text, Program(run=""))
    assert [metric.more_is_better for metric in reading.figures] == [True, False, True, False]


def test_commas_in_a_figure_separate_thousands_or_else_leave_it_missing():
    program = Program(run="", metrics=["a=a (\\S+)", "b=b (\\S+)"])
    (reading,) = outputs.read("a 1,250.5\nb 1,25", program)
    assert {metric.name: value for metric, value in reading.figures.items()} == {"a": 1250.5}


def test_one_saved_sample_a_side_gives_a_table_and_no_verdict(fabdiff, tmp_path):
    (tmp_path / "old").write_text(OSU.format(2), encoding="utf-16")
    (tmp_path / "new").write_text(OSU.format(20), encoding="utf-8-sig", newline="\r\n")
    flags = ("--base", tmp_path / "old", "--new", tmp_path / "new")
    result = json.loads(fabdiff("report", *flags, "--format=json").stdout)
    assert [(c["verdict"], c["suspect"]) for c in result["cells"]] == [("inconclusive", False)] * 2
    assert result["cells"][0]["metrics"]["latency_us"]["ratio"] == pytest.approx(10)
    assert not any(cell["notes"] for cell in result["cells"])
    assert "one sample a side" in result["notes"][0]


def test_many_saved_samples_give_a_verdict_a_chart_and_a_mail(fabdiff, tmp_path):
    (tmp_path / "old.txt").write_text("".join(OSU.format(2 + n / 100) for n in range(16)))
    for n in range(16):
        (tmp_path / f"new-{n}.txt").write_text(OSU.format(3 + n / 100))
    flags = ("--base", tmp_path / "old.txt", "--new", tmp_path / "new-*", "--names=1.22.0,2.6.0")
    fabdiff("report", *flags, "--format=mail", "--out", mail := tmp_path / "a.eml")
    assert "libfabric 2.6.0 is worse than 1.22.0: latency_us" in mail.read_text()
    assert "1 worse" in fabdiff("report", mail, "--anonymize", "--charts", tmp_path / "c").stdout
    assert list(tmp_path.glob("c/ratios-*.png"))


def test_saved_output_with_no_figures_is_refused(fabdiff, tmp_path):
    (file := tmp_path / "log").write_text("Segmentation fault")
    assert f"{file}: it has no figures" in fabdiff.refuses("report", "--base", file, "--new", file)
    assert "both --base FILES and --new" in fabdiff.refuses("report", "--base", file)
