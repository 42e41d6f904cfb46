"""A stranger's run is data: nothing in it is run, connected to or written through."""

import csv
import io
import shutil
from xml.etree import ElementTree

import pytest

from support.made_up import BASE, NEW, header_of, pairs_of, write_run
from support.running import TOO_FEW_PAIRS
from support.summaries import write_nights

PINGPONG = {"workload": "pingpong"}


@pytest.fixture
def mailed(tmp_path):
    """Writes a run with a regression, whose header `alter` has changed."""

    def write(alter):
        header = header_of([PINGPONG], gates=["syscalls_per_msg"])
        alter(header)
        trials = pairs_of(PINGPONG, 8, "counting", new={"calls": 7})
        return write_run(tmp_path / "mailed", header, trials)

    return write


def name_a_command(header):
    header["config"]["alongside"] = "touch pwned"


def name_hosts(header):
    header["on"] = header["config"]["on"] = "ssh:one,two"
    header["config"] |= {"control_address": "two", "cpus": "900:901"}


def name_a_build(header):
    for setup in header["versions"].values():
        setup["version"] |= {"source": "git:theirs@main", "build": "touch pwned"}


@pytest.mark.parametrize(
    ("alter", "given", "shown"),
    [
        (name_a_command, [], ["--alongside 'touch pwned'"]),
        (name_hosts, [], ["--on ssh:one,two", "--control-address two"]),
        (name_hosts, ["--on=ssh:one,two"], ["--control-address two"]),
        (name_a_build, [], ["--build 'touch pwned'", "--repo theirs"]),
        (name_a_build, ["--build=make"], ["--repo theirs"]),
    ],
)
def test_bisect_shows_a_runs_commands_and_hosts_and_uses_none(
    fabdiff, mailed, tmp_path, alter, given, shown
):
    env = {"FABDIFF_SSH": "sh -c 'touch pwned'"}
    message = fabdiff.refuses("bisect", "--from", mailed(alter), *given, cwd=tmp_path, env=env)
    assert [line.strip() for line in message.splitlines()[1:]] == shown
    assert not list(tmp_path.rglob("pwned"))


def test_flags_override_the_run_even_at_their_defaults(fabdiff, plain, meddled, mailed, out):
    def alter(header):
        name_hosts(header)
        header["config"]["margin"] = 0.3

    flags = ("--on=local", "--margin=5%", f"--versions={plain},{meddled(getppids=3)}", "--out", out)
    env = {"FABDIFF_SSH": "false"}
    result = fabdiff.json(
        "bisect", "--from", mailed(alter), *flags, "--budget=1s", env=env, expect=(0, 4)
    )
    assert (result["on"], result["metric"]) == ("local", "syscalls_per_msg")
    assert "--margin" not in result["command"]


def test_charts_and_summaries_replace_links_and_never_write_through(fabdiff, out, tmp_path):
    write_nights(out, 6, 1)
    env = {"FABDIFF_CHARTS": "on"}
    fabdiff("history", out, env=env)
    (precious := tmp_path / "precious").write_text("mine")
    drawn = list(out.glob("charts/*"))
    for path in (*drawn, out / "report.txt"):
        path.unlink(missing_ok=True)
        path.symlink_to(precious)
    fabdiff("history", out, env=env)
    fabdiff("report", out, "--out", out / "report.txt")
    assert precious.read_text() == "mine"
    assert len(drawn) >= 3 and not any(path.is_symlink() for path in drawn)

    shutil.rmtree(out / "charts")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (out / "charts").symlink_to(elsewhere)
    assert "is a link" in fabdiff("history", out, env=env).stderr
    assert not list(elsewhere.iterdir())


def test_a_resumed_run_does_not_append_through_a_link(fabdiff, plain, out, tmp_path):
    command = ("compare", plain, plain, "--trials=1", "--wait=spin", "--counting=off", "--out", out)
    fabdiff(*command, expect=TOO_FEW_PAIRS)
    (precious := tmp_path / "precious").write_text("mine")
    (out / "trials.jsonl").unlink()
    (out / "trials.jsonl").symlink_to(precious)
    assert "is a link" in fabdiff.refuses(*command, "--resume")
    assert precious.read_text() == "mine"


def test_control_characters_and_the_end_of_cdata_stay_text(fabdiff, tmp_path):
    name = "a]]>b\0c\x1b[2Jd"
    header = header_of([{"provider": "t\x1b[2Jcp"}])
    header["sides"][1]["label"] = header["hosts"][0]["name"] = name
    trials = pairs_of({"provider": "t\x1b[2Jcp"}, 2)
    for trial in trials:
        trial["side"] = name if trial["side"] == NEW else BASE
    run = write_run(tmp_path / "run", header, trials)
    flags = (
        "--format=csv",
        "--no-anonymize",
        "--charts",
        tmp_path / "charts",
        "--image-format=svg",
    )
    table = fabdiff("report", run, *flags, env={"FABDIFF_CHARTS": "all"}).stdout
    assert {row["new_version"] for row in csv.DictReader(io.StringIO(table))} == {"a]]>b c [2Jd"}
    pictures = list(tmp_path.glob("charts/*.svg"))
    assert pictures
    for picture in pictures:
        assert "a]]>b" in "".join(ElementTree.parse(picture).getroot().itertext())
    assert "\x1b" not in table + fabdiff("report", run).stdout
