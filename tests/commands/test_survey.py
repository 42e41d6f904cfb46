"""`fabdiff survey` on real releases, and the other commands that use its matrix."""

import email.policy
import json
import sys

import pytest

from support.running import SOURCES, Fabdiff, parts_of_mail, run_two_ranks

pytestmark = pytest.mark.charts

# With --trials, a survey's length does not depend on the machine's speed.
ONE_CELL = ("--workload=tagged-pingpong", "--size=64", "--wait=yield", "--budget=1h")


@pytest.fixture(scope="module")
def memory_case(fabdiff, tmp_path_factory):
    """Two rxm peers grew tenfold between these releases."""
    run = tmp_path_factory.mktemp("survey") / "run"
    flags = ("--provider=tcp+rxm", *ONE_CELL, "--trials=20", "--long=off", "--out", run)
    flags += ("--verbose",)
    return run, fabdiff("survey", SOURCES["1.11.0"], SOURCES["1.22.0"], *flags, expect=1).stdout


def test_it_finds_that_rxm_grew_and_needs_no_named_version(fabdiff, memory_case):
    run, text = memory_case
    assert "Worse: tcp;ofi_rxm takes more memory" in text
    assert "Can I upgrade from debian-bullseye to conda-1.22.0? No: " in text
    assert "fabdiff compare debian:bullseye conda:1.22.0 --gate=rss_bytes" in text
    assert fabdiff("report", run, "--verbose").stdout == text
    result = json.loads(fabdiff("report", run, "--format=json").stdout)
    assert result["cells"][0]["metrics"]["rss_bytes"]["ratio"] > 5
    assert list(run.glob("charts/starts-*.png"))


@pytest.mark.parametrize("kind", ["markdown", "html", "junit", "csv"])
def test_it_is_reported_in_every_format_and_anonymously(fabdiff, memory_case, kind):
    report = fabdiff("report", memory_case[0], f"--format={kind}", "--anonymize").stdout
    assert "rss_bytes" in report
    assert "(withheld)" not in report


def test_its_mail_opens_with_the_answer(fabdiff, memory_case):
    raw = fabdiff("report", memory_case[0], "--format=mail").stdout
    text, _ = parts_of_mail(email.message_from_string(raw, policy=email.policy.default))
    assert "Can I upgrade" in text[:400]
    assert text.count("Worse: tcp;ofi_rxm takes more memory") == 1
    assert "traffic: a ping-pong of tagged messages" in text
    assert "fabdiff versions add debian-bullseye debian:bullseye" in text
    assert "BUFFER_SIZE 16384, was 16 KB" not in " ".join(text.split())


def test_the_matrix_is_what_the_versions_offer(fabdiff, plain):
    cells = fabdiff.json("survey", fabdiff.version("1.15.2"), plain, "--dry-run")["cells"]
    cells = [cell for cell in cells if cell["gates"] != ["works"]]
    ways = {(c["cell"]["provider"], c["cell"]["endpoint"], c["cell"]["wait"]) for c in cells}
    assert ways >= {("shm", "rdm", "sread"), ("tcp", "msg", "epoll"), ("sockets", "rdm", "spin")}
    assert ways >= {("tcp;ofi_rxm", "rdm", "epoll"), ("udp;ofi_rxd", "rdm", "spin")}
    assert ("shm", "rdm", "epoll") not in ways
    assert ("tcp", "rdm", "spin") in ways, "1.15 answers that with rxm, and 1.22 by itself"
    assert all("rss_growth_bytes" in c["gates"] for c in cells)
    of_a_start = [c["cell"] for c in cells if {"rss_bytes", "startup_ms"} < set(c["gates"])]
    assert {(c["provider"], c["endpoint"]) for c in of_a_start} == {way[:2] for way in ways}


def test_a_provider_that_the_new_version_lost_is_a_no(fabdiff, plain, out):
    new = fabdiff.version("no-shm", plain, FI_PROVIDER="^shm")
    done = fabdiff("survey", plain, new, "--provider=shm", "--out", out, expect=3)
    assert "No. 1. shm refuses what it used to run" in " ".join(done.stdout.split())


def test_a_hang_that_a_variable_causes_is_found_in_reorder(fabdiff, plain, out):
    new = fabdiff.version("few-saved", plain, FI_TCP_MAX_SAVED=4)
    flags = ("--provider=tcp", "--workload=reorder", "--size=64", "--set=depth=20", "--wait=epoll")
    flags += ("--set=directed=off", "--budget=1h", "--trials=16", "--out", out)
    result = fabdiff.json("survey", plain, new, *flags, expect=3)
    assert [(one["aspect"], one["provider"]) for one in result["survey"]["findings"]] == [
        ("failure", "tcp")
    ]


def test_a_first_message_that_hangs_does_not_cost_the_timeout(bench, meddle):
    env = {"LD_PRELOAD": str(meddle), "MEDDLE_HANG_AT": "1"}
    client, _ = run_two_ranks(bench, "--timeout=2m", "--traffic-timeout=2s", env=env)
    assert client.record["reason"] == "hung while verifying payloads"
    assert "stall" not in client.record


@pytest.mark.full
def test_releases_that_cannot_talk_are_a_no(fabdiff, out):
    old, new = fabdiff.version("1.15.2"), fabdiff.version("2.6.0")
    flags = ("--provider=shm", *ONE_CELL, "--out", out)
    (cell,) = fabdiff.json("survey", old, f"{old}:{new}", *flags, expect=3)["cells"]
    assert cell["standing"] == "failed"


def test_three_versions_get_a_table_and_a_chart_in_release_order(fabdiff, plain, out):
    names = plain, fabdiff.version("2.6.0"), fabdiff.version("1.15.2")
    flags = ("--provider=shm", *ONE_CELL, "--trials=1", "--long=off", "--out", out)
    text = fabdiff("survey", *names, *flags, "--verbose", expect=4).stdout
    assert text.partition("By release\n")[2].split()[:3] == ["1.15.2", "1.22.0", "2.6.0"]
    assert "shm rdm" in (out / "charts/releases-by-provider.svg").read_text()


def test_a_night_and_pytest_can_use_its_matrix(fabdiff, plain, tmp_path):
    (config := tmp_path / "mine.toml").write_text(
        'survey = "mpi"\ntrials = 1\nbudget = "1h"\n'
        '[axes]\nprovider = "shm"\nworkload = "reorder"\n'
    )
    flags = ("--config", config, "--baseline", plain, "--tonight", plain, "--dir", tmp_path / "n")
    night = fabdiff.json("nightly", *flags, expect=4)["baseline"]
    assert night["survey"]["use"] == "mpi"
    assert "Can I upgrade" in (tmp_path / "n/reports/latest/night.txt").read_text()

    run_pytest = Fabdiff(fabdiff.home, [sys.executable, "-m", "pytest", "-rA"], cwd=tmp_path)
    output = run_pytest("--fabdiff", config, f"--fabdiff-versions={plain},{plain}", expect=1).stdout
    timed = sum("on_base" not in cell["cell"] for cell in night["cells"])
    assert f" {timed} failed, 8 passed in " in output, "one pair passes only the mixed cells"
    assert "reorder-shm-spin" in output


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--for=mpy"], 'Did you mean "mpi"?'),
        (["--provider=nosuch"], "offers none of nosuch"),
        (["--provider=shm", "--for=daq"], "no cell fits"),
    ],
)
def test_a_survey_of_nothing_is_refused(fabdiff, plain, out, flags, words):
    assert words in fabdiff.refuses("survey", plain, plain, *flags, "--out", out)
    assert not out.exists()


def test_an_error_that_ends_every_fetch_on_both_versions_is_no_finding(fabdiff, plain, out):
    """rxd 1.22 reports FI_ETRUNC, and its server may then crash."""
    flags = ("--provider=udp+rxd", "--workload=atomic", "--set=fetch=off,on", "--trials=3")
    result = fabdiff.json("survey", plain, plain, *flags, "--out", out, expect=4)
    fetches = [cell for cell in result["cells"] if cell["cell"].get("fetch") == "on"]
    assert {cell["standing"] for cell in fetches} == {"unsupported"}
    assert result["survey"]["findings"] == []
