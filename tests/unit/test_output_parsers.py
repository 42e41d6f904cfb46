"""Reading what programs print. test_saved_output.py judges it."""

import json

import pytest

from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import Layout
from fabdiff.model.outputs.meaning import direction_of
from fabdiff.model.program import Program
from fabdiff.model.program_rows import named_as_planned
from support.outputs import NCCL, OSU, SAMPLES, rows_in


def output_of(text, *metrics):
    return Program(run="", metrics=[*metrics]).read([text])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_recognised_and_read_in_our_units(name, ending):
    text, expected = SAMPLES[name]
    found = rows_in(f"a warning\n{text}".replace("\n", ending))
    assert found == [(test, size, pytest.approx(figures)) for test, size, figures in expected]


def test_all_formats_in_one_log_are_read_as_they_are_alone():
    texts = [text for text, _ in SAMPLES.values()]
    assert rows_in("\n".join(texts)) == [row for text in texts for row in rows_in(text)]


def test_a_server_and_its_client_print_one_row_though_their_commands_differ():
    text = SAMPLES["fabtests -m"][0]
    output = Program(run="").read([text, text.replace("-m", "-m 127.0.0.1")])
    assert [one.test for one in named_as_planned(output.readings, Layout())] == [None, None]


@pytest.mark.parametrize(
    "tag", ["[0] ", "[1,0]<stdout>:", "Mon Feb 19 15:13:08 2018[1,0]<stdout>:"]
)
def test_a_launchers_tag_inside_a_line_is_passed_over(tag):
    text = f"{tag}# Size   {tag} Latency (us){tag}\n{tag}4   {tag}  0.42{tag}\n"
    assert rows_in(text) == [(None, 4, {"latency_us": 0.42})]


def test_a_table_ends_at_a_heading_that_is_not_known():
    assert len(rows_in(OSU.format("2.00") + "size  seconds\n8  3.00\n")) == 2


def test_the_interleaved_lines_of_two_ranks_are_read_apart():
    osu, imb = (SAMPLES[name][0].strip().splitlines()[-4:] for name in ("osu", "imb"))
    text = "".join(f"0: {one}\n1: {other}\n" for one, other in zip(osu, imb, strict=True))
    assert [size for _, size, _ in rows_in(text)] == [0, 4096, 64]


@pytest.mark.parametrize(
    ("names", "more_is_better"),
    [
        ("fps iops goodput msgs_per_s opsPerSecond rx_Gbps mb_s bw_avg msg_rate gbit", True),
        ("us_per_send p99_ns latency rtt_max elapsed errors errors_per_s ns_per_op", False),
        ("score rate pid time num_cpus error_bandwidth latency_per_s mhz_per_cpu bonus", None),
        ("timeout_ms timestamp_ns link_gbps syscalls_per_s latency_count template status", None),
        ("rows_s bw_stddev_mbps nak_per_s start_ns clat_ns_N inverse_throughput", None),
    ],
)
def test_a_direction_is_known_or_left_open(names, more_is_better):
    assert [name for name in names.split() if direction_of(name) is not more_is_better] == []


def test_a_programs_own_word_gives_a_direction_and_an_unknown_word_gives_none():
    members = {
        "a": {"value": 1, "better": "higher"},
        "b_per_s": {"value": 1, "lower_is_better": True},
        "c": {"value": 1, "unit": "frames/s"},
        "latency": {"value": 1, "better": "sideways"},
    }
    (reading,) = output_of(json.dumps(members)).readings
    assert {m.name: m.more_is_better for m in reading.figures} == {
        "a": True,
        "b_per_s": False,
        "c": True,
    }
    assert list(reading.unjudged) == ["latency"]


@pytest.mark.parametrize(
    ("metric", "text", "value", "more_is_better"),
    [
        (r"a=a (\S+)", "a 1,250.5", 1250.5, False),
        (r"a=a (\S+)", "a 1.8 ms", 1800, False),
        (r"a=a (\S+)", "a 2MiB/s", 2**21, True),
        (r"a:less=a (\S+)", "a 8 Gbit/s", 1e9, False),
        (r"a_ms=a (\S+)", "a 900 us", 0.9, False),
        (r"a=a ([0-9.]+)", "a 950.5k msg/s", 950500, True),
        (r"a:more=a (\S+)", "a 1.9M", 1.9e6, True),
        ("b:less", '{"rows/sec": 4}', 4, True),
        (r"bandwidth=a (\S+)", "a 3", 3, True),
        (r"a=^a ([0-9.]+)", "[1,0]<stdout>:  a 1.5.", 1.5, False),
        (r"a=^p99: (\d+)", "p99: 7", 7, False),
        (r"a=^(\d+),\d+", "5,7", 5, False),
        ("score:more", '{"score": 4}', 4, True),
    ],
)
def test_a_metric_of_the_users_has_its_unit_and_direction(metric, text, value, more_is_better):
    (reading,) = output_of(text, metric).readings
    ((found, figure),) = reading.figures.items()
    assert (figure.value, found.more_is_better) == (pytest.approx(value), more_is_better)


@pytest.mark.parametrize("number", ["1,25", "-3", "nan", "0m58.5s"])
def test_a_match_that_is_no_plain_number_is_missing(number):
    assert rows_in(f"a {number}", r"a=a (\S+)") == []


@pytest.mark.parametrize(
    ("pattern", "number"),
    [
        ("rate ([0-9.]+)", "1.2e+06"),
        (r"rate (\d+)", "1.5"),
        (r"(\d+) B", "1,250"),
        (r".*(\d+)", "42"),
    ],
)
def test_a_match_of_a_part_of_a_number_is_refused(pattern, number):
    with pytest.raises(UsageError, match="Make its group match all") as refusal:
        output_of(f"rate {number} B", f"a={pattern}").require_sound()
    assert f"out of {number}." in str(refusal.value)


def test_a_pattern_can_name_its_rows_and_the_last_match_of_each_counts():
    text = "put 64 9.0\nput 64 1.5\nput 4k 2.5\nget 64 3.5\n"
    found = rows_in(text, r"lat=(?P<test>\w+) (?P<size>\w+) (\S+)")
    assert found == [
        ("put", 64, {"lat": 1.5}),
        ("put", 4096, {"lat": 2.5}),
        ("get", 64, {"lat": 3.5}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"{NCCL}  1024  256  float  sum  -1  20.50  0.05  0.09  0  21.50  0.05  0.08  17",
        f"{SAMPLES['nccl'][0]}# Out of bounds values : 2 FAILED",
        "#bytes #repetitions t[usec] Mbytes/sec defects\n8 10 1.00 8.00 3.00",
        "  1:   1.024 KB   100 times -->         4 failures",
        "Data check error (a!=b) at byte 3 for buffer size 64",
        '{"latency_us": 1, "validation": "FAIL"}',
        '{"latency_us": 1, "mismatches": 12}',
        '{"latency_us": 1, "correct": 0}',
        '{"latency_us": 1, "error": "data mismatch"}',
        '{"verified": false, "rows": [{"latency_us": 1}]}',
    ],
)
@pytest.mark.parametrize("metrics", [[], ["a=(zzz)"]])
def test_a_programs_word_that_its_data_was_wrong_is_heard(text, metrics):
    assert any(one.is_wrong for one in output_of(text, *metrics).readings)
    sound = OSU.format(1) + '{"t_us": 1, "status": 0, "mismatches": 0, "check": "no mismatch"}'
    assert not any(one.is_wrong for one in output_of(sound, *metrics).readings)
