"""A stranger's run is data: nothing in it is run, connected to or written through."""

import csv
import email
import email.policy
import io
import json
import shutil
import tarfile
from xml.etree import ElementTree

import msgspec
import pytest

from benchmarks.history_scale import write_nights
from fabdiff.commands.report.anonymizer import WITHHELD, Anonymizer
from made_up import BASE, NEW, header_of, pairs_of, write_run
from support import ROOT, altered_example, parts_of_mail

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
    fabdiff(*command)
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
    flags = ("--format=csv", "--charts", tmp_path / "charts", "--image-format=svg")
    table = fabdiff("report", run, *flags, env={"FABDIFF_CHARTS": "all"}).stdout
    assert {row["new_version"] for row in csv.DictReader(io.StringIO(table))} == {"a]]>b c [2Jd"}
    pictures = list(tmp_path.glob("charts/*.svg"))
    assert pictures
    for picture in pictures:
        assert "a]]>b" in "".join(ElementTree.parse(picture).getroot().itertext())
    assert "\x1b" not in table + fabdiff("report", run).stdout


SECRETS = ("hunter2", "site_token", "s3cret", "1234567", "physics", "project x")


def add_secrets(header):
    check = "check --password hunter2"
    header["command"] += ["--alongside", check, "--unknown-flag=hunter2", "hunter2"]
    header["config"] |= {"alongside": check, "expect": [{"cells": {}, "reason": "project x"}]}
    header["config"]["versions"] = {"x": {"source": "system", "env": {"SITE_TOKEN": "s3cret"}}}
    setup = header["versions"]["1.6.1"]
    setup["parameters"] |= {"FI_VERBS_AUTH_KEY": None, "FI_VERBS_IFACE": None}
    setup["version"]["build"] = "TOKEN=s3cret make"
    setup["version"]["env"] = {
        "SITE_TOKEN": "s3cret",
        "FI_SITE_TOKEN": "1234567",
        "FI_VERBS_AUTH_KEY": "1234567",
        "FI_VERBS_IFACE": "physics0",
        "FI_VERBS_INLINE_SIZE": "128",
    }


@pytest.fixture
def secretive(tmp_path):
    run = altered_example(tmp_path / "nights", add_secrets)
    crash = {"cell": "provider=verbs,size=128", "side": "1.6.1", "kind": "timing", "round": 99}
    crash |= {"status": "failed", "started": 0, "seconds": 1, "output": "password: hunter2"}
    crash |= {
        "reason": "it was lost.\nhunter2",
        "client": {"status": "failed", "env": {"FI_X": "s3cret"}},
    }
    with (run / "trials.jsonl").open("a") as trials:
        print(json.dumps(crash), file=trials)
    return run


def all_text_of(mail):
    body, files = parts_of_mail(email.message_from_string(mail, policy=email.policy.default))
    with tarfile.open(fileobj=io.BytesIO(files["fabdiff-run.tar.xz"])) as tar:
        return " ".join([body, *(tar.extractfile(member).read().decode() for member in tar)])


@pytest.mark.parametrize("source", ["run", "history", "stored results"])
def test_anonymizing_keeps_only_what_is_known_to_be_safe(fabdiff, secretive, tmp_path, source):
    path = {"run": secretive, "history": secretive.parent}.get(source, tmp_path / "a.tar.xz")
    if source == "stored results":
        packed = fabdiff("report", secretive, "--format=archive", "--max-size=8k", "--out", path)
        assert "no trials" in packed.stderr
    assert "s3cret" in fabdiff("report", path, "--format=json").stdout
    done = fabdiff("report", path, "--format=mail", "--anonymize")
    text = all_text_of(done.stdout)
    assert [word for word in SECRETS if word in text.lower()] == []
    assert source == "history" or "FI_VERBS_INLINE_SIZE=128" in text
    assert "Kept: figures, cells" in done.stderr


def test_a_text_field_with_no_rule_is_withheld():
    class Added(msgspec.Struct):
        words: list[str]
        number: int

    assert Anonymizer([]).clean(Added(["secret"], 1)) == Added([WITHHELD], 1)


@pytest.mark.parametrize("name", ["run", "lab", "hunt", "bisect", "nights"])
def test_every_field_that_fabdiff_stores_has_a_rule(fabdiff, tmp_path, name):
    run = shutil.copytree(ROOT / "tests/released/format-1/work" / name, tmp_path / name)
    for size in ("1m", "6k"):
        packed = tmp_path / f"{size}.tar.xz"
        fabdiff("report", run, "--format=archive", "--max-size", size, "--out", packed)
        fabdiff("report", packed, "--format=archive", "--anonymize", "--out", tmp_path / "clean")
        with tarfile.open(tmp_path / "clean") as tar:
            assert not [one.name for one in tar if WITHHELD.encode() in tar.extractfile(one).read()]
