"""Judging output that was saved without fabdiff, as users really keep it."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabdiff.base.errors import UsageError
from support.outputs import FABTESTS, OSU, judged, rows_in, samples, standings
from support.running import DATA

pytestmark = pytest.mark.charts

CASES = DATA / "saved-output"
# Each has its cells' standings, and the ratio of its largest loss.
EXPECTED = {
    "better-higher": ({"": "worse"}, 0.5),
    "fps": ({"": "worse"}, 0.5),
    "gbench": ({"BM_send-64": "worse"}, 3),
    "imb-indented": ({"8 B": "worse", "128 B": "worse"}, 1.5),
    "imb-jenkins": ({"8 B": "worse", "128 B": "worse"}, 1.5),
    "imb-no-banner": ({"512 KiB": "worse", "1 MiB": "worse"}, 1.5),
    "nccl-tests": ({"8 MiB": "worse", "16 MiB": "worse"}, 1.25),
    "osu+imb": (
        {"Latency, 8 B": "same", "PingPong-2, 1 KiB": "worse", "Allreduce-2, 4 B": "worse"}
        | dict.fromkeys(("PingPong-2, 0 B", "PingPong-2, 1 MiB", "Allreduce-2, 1 KiB"), "same"),
        3.8,
    ),
    "osu-put-get": (
        {"Latency, 8 B": "same", "Put-Latency, 8 B": "worse", "Get-Latency, 8 B": "same"},
        2,
    ),
    "osu-tag-output": ({"8 B": "worse", "1 KiB": "worse"}, 1.5),
    "osu-validation-fail": (
        {"4 B": "same", "8 B": "same", "16 B": "failed", "32 B": "failed", "64 B": "failed"},
        None,
    ),
    "perftest": ({"1 KiB": "worse"}, 0.75),
    "pingpong-two-commands": ({"rdm, 64 B": "same", "msg, 64 B": "worse"}, 2),
    "rows-msg_size-int": ({"8 B": "same", "64 B": "same", "4 KiB": "worse"}, 3),
    "strings": ({"": "worse"}, 3),
    "timestamp": ({"": "same"}, None),
    "unit-dir": ({"": "worse"}, 0.5),
    "units": ({"": "worse"}, 2),
    "us_per_send": ({"": "worse"}, 2),
}


def with_noise(text, factor):
    def moved(found):
        return f"{float(found[0]) * factor:.{len(found[1])}f}"

    return re.sub(r"(?<![\w.])\d+\.(\d\d+)", moved, text)


def case(name):
    """A case that has one sample a side is repeated with a little noise."""
    texts = [(CASES / name / f"{side}.txt").read_text() for side in ("base", "new")]
    if len(rows_in(texts[0])) >= 16:
        return texts
    return [samples(lambda factor, text=text: with_noise(text, factor)) for text in texts]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_case_gives_its_result(name):
    expected, ratio = EXPECTED[name]
    result = judged(*case(name))
    assert standings(result) == expected
    for cell in (cell for cell in result.cells if cell.standing == "worse"):
        ratios = [gate.ratio for gate in cell.gates().values()]
        assert ratios == [pytest.approx(ratio, rel=0.02)] * len(ratios)


def test_the_cases_figures_failures_and_notes():
    (cell,) = judged(*case("perftest")).cells
    assert cell.metrics["bytes_per_s"].base == pytest.approx(4000 * 2**20, rel=0.01)
    assert "peak" not in str(judged(*case("perftest")).notes)
    assert judged(*case("nccl-tests")).cells[0].metrics["bytes_per_s"].ratio == pytest.approx(
        0.8, 0.01
    )
    assert judged(*case("osu-validation-fail")).cells[2].failure == "corrupt_payload"
    assert "Not judged: pid." in str(judged(*case("timestamp")).notes)
    assert "More is better in speed (bytes/s)." in judged(*case("unit-dir")).notes
    assert list(judged(*case("gbench")).cells[0].gates()) == ["real_time", "cpu_time"]


@pytest.mark.parametrize("name", ["ci-log", "srun-label", "tag-output"])
def test_a_table_under_a_prefix_is_read(name):
    found = rows_in((CASES / f"lone/{name}.txt").read_text())
    assert [figures["latency_us"] for *_, figures in found] == [2.25, 3.5, 19.75, 1250.5]


def test_nan_costs_only_its_own_figure_and_objects_may_follow_each_other():
    names = ("nan.txt", "nan-in-a-row.jsonl", "two-indented.txt")
    nan, in_a_row, two = ((CASES / "lone" / name).read_text() for name in names)
    assert [len(figures) for *_, figures in rows_in(in_a_row)] == [1, 2, 2]
    assert "Not judged: jitter." in str(judged(nan, nan).notes)
    assert [size for _, size, _ in rows_in(two)] == [8, 64]


def test_two_tests_and_one_file_for_both_versions_are_refused(fabdiff):
    other, paste = CASES / "osu-other-test", CASES / "both-in-one-paste/paste.txt"
    refusal = fabdiff.refuses("report", "--base", other / "base.txt", "--new", other / "new.txt")
    assert re.search(r"Allreduce-Latency, 8 B.*Broadcast-Latency, 8 B", refusal, re.DOTALL)
    assert "split it" in fabdiff.refuses("report", "--base", paste, "--new", paste)
    base, new = ((f"$ {name} -p tcp\n" + paste.read_text()) for name in ("fi_msg_bw", "fi_rma_bw"))
    with pytest.raises(UsageError, match=r"fi_msg_bw.*fi_rma_bw"):
        judged(base, new)


@pytest.mark.parametrize("name", ["osu-put-get", "imb-indented", "perftest", "rows-msg_size-int"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode("utf-8-sig"),
        lambda text: f"r\xe9sum\xe9\n{text.replace(' ', chr(0xA0))}".encode("cp1252"),
        lambda text: re.sub(" {2,}", "\t", text).replace("\n", " \n\n").strip(),
    ],
    ids=["PowerShell", "BOM and CR", "code page and no-break spaces", "tabs and blank lines"],
)
def test_a_file_as_windows_or_an_editor_saves_it_gives_the_same_result(name, saved):
    def figures(result):
        return [(c.label, c.standing, [g.ratio for g in c.gates().values()]) for c in result.cells]

    sides = ["".join(side) for side in case(name)]
    assert figures(judged(*map(saved, sides))) == figures(judged(*sides))


PREFIXES = st.lists(
    st.sampled_from(
        [
            *("> ", ">> ", "    ", "\t", "\x1b[1;32m", " 0: ", "[0] ", "node7: ", "[1,0]<stdout>:"),
            *(
                "[prterun-n1-77@1,0]<stdout>: ",
                "04:10:07  ",
                "[2026-12-31T10:00:00.123Z] ",
                "web-1 | ",
                "x1000c0s0b0n0 0: ",
                "[pod/a/b] ",
            ),
            *(
                "2026-12-31T10:00:00.0000000Z ",
                "2026-12-31T10:00:00.000000Z 01O ",
                "[  12.345678] ",
            ),
            "Mon Feb 19 15:13:08 2018[1,0]<stdout>:",
        ]
    ),
    max_size=3,
).map("".join)
UNITS = {"ns": 1e3, "us": 1, "ms": 1e-3, "s": 1e-6}
LOSSES = {8: (1, "same"), 64: (1.5, "worse"), 512: (0.5, "better")}
# Each gives a heading and a row, from a size, a time in µs and the unit to print it in.
WRITERS = [
    ("# OSU MPI Latency Test\n# Size  Latency (us)", lambda size, us, _: f"{size} {us:.2f}"),
    ("#bytes #repetitions t_avg[usec]", lambda size, us, _: f"{size} 100 {us:.2f}"),
    (" #bytes #iterations t_avg[usec] tps average", lambda size, us, _: f"{size} 9 {us:.2f} 5.00"),
    (FABTESTS, lambda size, us, _: f"{size} 1k 1m 0.10s {size / us:.2f} {us:.2f} {1 / us:.2f}"),
    ("", lambda size, us, u: json.dumps({"size": size, f"wait_{u}": us * UNITS[u]}, indent=1)),
    ("", lambda size, us, u: json.dumps({"msg_size": size, "t": f"{us * UNITS[u]:.6g} {u}"})),
    ("", lambda size, us, u: json.dumps({"size": size, "t": {"value": us * UNITS[u], "unit": u}})),
    ("", lambda size, us, u: f"  1: {size} B 9 times --> 1.000 Mbps in {us * UNITS[u]:.5e} {u}ecs"),
    (r"t=^(?P<size>\d+) took (\S+)", lambda size, us, u: f"{size} took {us * UNITS[u]:.6g} {u}"),
]


@settings(max_examples=60, deadline=None)
@given(
    st.sampled_from(WRITERS),
    st.lists(st.tuples(PREFIXES, st.sampled_from(list(UNITS))), min_size=2, max_size=2),
    st.integers(0, 2**32),
)
def test_no_prefix_order_of_rows_or_unit_alters_a_verdict(writer, forms, seed):
    heading, row = writer

    def sample(prefix, unit, factor, is_new):
        sizes = random.Random(f"{seed} {factor} {is_new}").sample(list(LOSSES), len(LOSSES))
        rows = (row(n, 20.0123 * factor * LOSSES[n][0] ** is_new, unit) for n in sizes)
        return "".join(f"{prefix}{line}\n" for line in "\n".join([heading, *rows]).split("\n"))

    base, new = (samples(lambda f, n=n: sample(*forms[n], f, n), 12) for n in (0, 1))
    found = standings(judged(base, new, *[heading] * heading.startswith("t=")))
    assert found == {f"{size} B": standing for size, (_, standing) in LOSSES.items()}


def lines(*rows):
    """Each row is an object's members, of which latency_us gets the noise."""

    def sample(factor):
        ids = {"pid": 7, "session": f"s{random.random()}", "n": random.randrange(10**9)}
        own = (row | {"latency_us": row["latency_us"] * factor} for row in rows)
        return "".join(f"{json.dumps(ids | row)}\n" for row in own)

    return samples(sample)


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ({"name": "put"}, {"name": "get"}, ["put", "get"]),
        ({"threads": 1}, {"threads": 2}, ["threads-1", "threads-2"]),
        ({"delay_us": 5}, {"delay_us": 50}, ["delay_us-5", "delay_us-50"]),
        ({"cfg": {"inject": True}}, {"cfg": {"inject": False}}, None),
        ({"test": "a/b"}, {"test": "a b"}, None),
        ({"test": "\u9001"}, {"test": "\u53d7"}, None),
        ({"test": "x" * 70 + "1"}, {"test": "x" * 70 + "2"}, None),
    ],
)
@pytest.mark.parametrize("in_one_file", [False, True])
def test_rows_stay_apart_and_no_id_names_one(first, second, labels, in_one_file):
    base, new = (
        lines(first | {"latency_us": 2.01}, second | {"latency_us": t}) for t in (3.01, 6.01)
    )
    found = standings(judged(*("".join(side) if in_one_file else side for side in (base, new))))
    assert list(found.values()) == ["same", "worse"]
    assert list(found) == (labels or list(found))


@pytest.mark.parametrize(
    "heading",
    [
        "{}:",
        "=== {} ===",
        "$ export FI_PROVIDER={}\n$ ./bench",
        "+ ./bench --provider {}",
        "{}",
        "Running with provider {}",
        "{}\uff1a",
        "mpirun -n 2 \\\n  -x P={} \\\n  ./bench",
    ],
)
def test_a_caption_or_a_command_keeps_tables_apart_and_a_runs_number_does_not(heading):
    def side(slow):
        def sample(number):
            times = {"tcp": 5 + number / 100, "shm": slow + number / 100}
            tables = (heading.format(name) + OSU.format(f"{t:.2f}") for name, t in times.items())
            return f"$ cat run{number}.txt\n--- run {number} ---\n" + "".join(tables)

        return "".join(map(sample, range(16)))

    found = standings(judged(side(3), side(6)))
    assert [found[f"Latency-{name}, 0 B"] for name in ("tcp", "shm")] == ["same", "worse"]


def test_a_warning_or_a_preamble_above_some_tables_splits_no_cell():
    def side():
        tables = samples(lambda f: OSU.format(f"{2 * f:.2f}"))
        tables[5] = "warning: no locked memory" + tables[5]
        return "loading modules" + "".join(tables)

    assert [cell.metrics["latency_us"].pairs for cell in judged(side(), side()).cells] == [16, 16]


def test_a_coarse_time_is_taken_from_the_bandwidth():
    def side(rate):
        row = "64 1k 1m 0.10s {0:.2f} {1:.2f} {2:.2f}\n"
        return samples(lambda f: FABTESTS + row.format(rate * f, 64 / rate / f, rate * f / 64))

    assert standings(judged(side(742), side(679))) == {"64 B": "worse"}
    assert standings(judged(side(678), side(669))) == {"64 B": "same"}


@pytest.mark.parametrize(
    ("new", "standing"), [("0.09", "open"), ("0.10", "open"), ("0.20", "worse")]
)
def test_a_verdict_claims_no_more_than_the_printed_digits_allow(new, standing):
    cell = judged([OSU.format("0.09")] * 16, [OSU.format(new)] * 16).cells[0]
    gate = cell.metrics["latency_us"]
    assert cell.standing == standing
    assert gate.high / gate.low > 1.15
    assert ("printed digits" in str(gate.reason)) == (standing == "open")


def test_a_run_does_not_pass_on_a_constant_beside_a_number_that_is_not_judged():
    base, new = (
        samples(lambda f, s=s: f'{{"duration_s": 10.00, "score": {s * f}}}') for s in (8, 4)
    )
    result = judged(base, new)
    assert (standings(result), "may be a setting" in result.headline) == ({"": "open"}, True)
    assert "--metric score:more" in str(result.notes)
    assert standings(judged(base, new, "score:more")) == {"": "worse"}


def test_what_is_left_out_is_named():
    base = samples(lambda f: f"$ ./a -n 2\n{OSU.format(f'{2 * f:.2f}')}put: 5.5 MB/s\n", 20)
    new = [text.replace("-n 2", "-n 4").replace("put", "8192 20.00\nput") for text in base[:14]]
    notes = " ".join(judged(base, new).notes)
    assert "the last 6 of base's 20 samples" in notes
    assert "new printed them and the base's files did not: Latency, 8 KiB" in notes
    assert "differ in -n" in notes
    flag = re.search(r"no known format: put\..*--metric '(put:more.*?)'", notes)[1]
    assert "--parse osu reads them" in str((result := judged(base, new, flag)).notes)
    assert result.cells[0].metrics["put"].base == 5.5e6


@pytest.mark.parametrize(
    ("base", "new", "words"),
    [
        ('{"score": 1, "pid": 2}', "x", "Not judged: score, pid.*--metric score:more"),
        ("Segmentation fault", "x", "it has no figures"),
        ('{"t": "1 us"}', '{"t": "1 MB/s"}', "do not compare"),
        ('{"a_us": 1}', '{"b_us": 1}', "--base has a_us, and --new has b_us"),
        (json.dumps({f"t{n}_us": 1 for n in range(33)}), '{"t1_us": 1}', "over 32 figures"),
        (
            "\n".join(f'{{"size": {n}, "t_us": 1}}' for n in range(1001)),
            '{"t_us": 1}',
            "1,000 rows",
        ),
    ],
    ids=range(6),
)
def test_output_that_cannot_be_judged_is_refused_with_the_cause(base, new, words):
    with pytest.raises(UsageError, match=words):
        judged(base, new)


def test_one_saved_sample_a_side_gives_a_table_and_no_verdict(fabdiff, tmp_path):
    (tmp_path / "old").write_text(OSU.format("2.00"), encoding="utf-16")
    (tmp_path / "new").write_text(OSU.format("20.00"), encoding="utf-8-sig", newline="\r\n")
    flags = ("--base", tmp_path / "old", "--new", tmp_path / "new")
    result = json.loads(fabdiff("report", *flags, "--format=json").stdout)
    assert [(c["verdict"], c["suspect"]) for c in result["cells"]] == [("inconclusive", False)] * 2
    assert result["cells"][0]["metrics"]["latency_us"]["ratio"] == pytest.approx(10)
    assert not any(cell["notes"] for cell in result["cells"])
    assert "one sample a side" in result["notes"][0]


def test_many_saved_samples_give_a_verdict_a_chart_and_a_mail(fabdiff, tmp_path):
    (tmp_path / "old.txt").write_text("".join(OSU.format(f"{2 + n / 100:.2f}") for n in range(16)))
    for n in range(16):
        (tmp_path / f"new-{n}.txt").write_text(OSU.format(f"{3 + n / 100:.2f}"))
    flags = ("--base", tmp_path / "old.txt", "--new", tmp_path / "new-*", "--names=1.22.0,2.6.0")
    fabdiff("report", *flags, "--format=mail", "--out", mail := tmp_path / "a.eml")
    assert "libfabric 2.6.0 is worse than 1.22.0: latency_us" in mail.read_text()
    assert "1 worse" in fabdiff("report", mail, "--anonymize", "--charts", tmp_path / "c").stdout
    assert list(tmp_path.glob("c/ratios-*.png"))


def test_saved_output_with_no_figures_is_refused(fabdiff, tmp_path):
    (file := tmp_path / "log").write_text("Segmentation fault")
    assert f"{file}: it has no figures" in fabdiff.refuses("report", "--base", file, "--new", file)
    assert "both --base FILES and --new" in fabdiff.refuses("report", "--base", file)
