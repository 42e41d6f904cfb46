"""A stored run is read whole, however it was saved or sent, or else refused with the cause."""

import email.policy
import json
import shutil
import subprocess
from email.message import EmailMessage

import pytest

from support.made_up import header_of, pairs_of, write_run
from support.running import BRIEF, ENDLESS, TOO_FEW_PAIRS, trials_in

SPIN = {"wait": "spin"}


@pytest.fixture
def run(out):
    return write_run(out, header_of([SPIN]), pairs_of(SPIN, 10, new={"rate": 5e4}))


def report(fabdiff, path):
    return fabdiff("report", path, "--format=json").stdout


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def test_a_run_whose_trials_were_deleted_is_refused_and_stays_in_its_history(fabdiff, run):
    before = fabdiff.json("history", run.parent)
    (run / "trials.jsonl").write_text("")
    assert "have been deleted" in fabdiff.refuses("report", run)
    (run / "trials.jsonl").unlink()
    for flags in ([], ["--anonymize"]):
        assert f"the trials of {run} have been deleted" in fabdiff.refuses("report", run, *flags)
    assert fabdiff.json("history", run.parent) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: b"\xef\xbb\xbf" + raw.replace(b"\n", b"\r\n\r\n"),
        lambda raw: raw + raw,
    ],
    ids=["CR", "BOM and CRLF", "doubled"],
)
def test_trials_are_read_once_however_they_were_saved(fabdiff, run, change):
    before = report(fabdiff, run)
    rewrite(run / "trials.jsonl", change)
    assert report(fabdiff, run) == before


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("run.json", b'"wait": "spin"', b'"wait": "spin", "ranks": 4', "does not know ranks 4"),
        ("run.json", b'"label": "old"', b'"label": "other"', "does not list its version"),
        ("trials.jsonl", b"wait=spin", b"wait=yield", "does not list its cell"),
        ("trials.jsonl", b'"client":', b'"peer":', "lacks a rank's record"),
        ("trials.jsonl", b"\n", b" ", "line 1 is damaged"),
    ],
)
def test_trials_never_vanish_silently(fabdiff, run, file, old, new, words):
    rewrite(run / file, lambda raw: raw.replace(old, new))
    assert words in fabdiff.refuses("report", run)


def test_a_run_resumes_from_other_line_ends_and_on_a_changed_benchmark(fabdiff, plain, out):
    command = ("compare", plain, plain, *BRIEF, *ENDLESS, "--out", out, "--resume")
    fabdiff(*command, "--trials=3", expect=TOO_FEW_PAIRS)
    # The third pair was cut in half, and fabdiff was upgraded since.
    header, kept = json.loads((out / "run.json").read_text()), trials_in(out)[:5]
    (out / "run.json").write_text(
        json.dumps(header | {"benchmarks": [{"shared": "an earlier one"}]})
    )
    rewrite(out / "trials.jsonl", lambda raw: b"\r".join(raw.split(b"\n")[:5]))
    result = fabdiff.json(*command, "--trials=4", expect=TOO_FEW_PAIRS)
    assert (trials_in(out)[:5], result["trials"]) == (kept, 8)
    assert result["cells"][0]["metrics"]["connect_us"]["pairs"] == 3
    assert any("benchmark changed" in note for note in result["notes"])


def mail_with(content, name):
    mail = EmailMessage(email.policy.default)
    mail.set_content("See the attachment.")
    mail.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    return bytes(mail)


def test_a_report_is_opened_in_whatever_it_came(fabdiff, run, tmp_path):
    fabdiff("report", run, "--format=mail", "--no-anonymize", "--out", mail := tmp_path / "a.eml")
    fabdiff(
        "report",
        run,
        "--format=archive",
        "--no-anonymize",
        "--out",
        archive := tmp_path / "a.tar.xz",
    )
    envelope = b"From someone@example.invalid Thu Jan  1 00:00:00 2026\n"
    other = mail_with(b"a log", "log.txt")
    wrapped = {
        "mbox": b"\n".join(envelope + one for one in (other, mail.read_bytes(), mail.read_bytes())),
        "renamed": mail_with(archive.read_bytes(), "ATT00001.bin"),
        "forwarded": mail_with(mail.read_bytes(), "Fwd.eml"),
    }
    for name, content in wrapped.items():
        (tmp_path / name).write_bytes(content)
    subprocess.run(["tar", "-cf", tmp_path / "plain.tar", "-C", run, "."], check=True)
    subprocess.run(
        ["tar", "-czf", "deep.tgz", "-C", "..", f"{tmp_path.name}/{run.name}"],
        cwd=tmp_path,
        check=True,
    )
    expected = report(fabdiff, run)
    for path in (*wrapped, "plain.tar", "deep.tgz", run / "run.json"):
        assert report(fabdiff, tmp_path / path) == expected, path

    rewrite(
        shutil.copytree(run, tmp_path / "b") / "run.json", lambda raw: raw.replace(b"node", b"n2")
    )
    second = fabdiff("report", tmp_path / "b", "--format=mail").stdout.encode()
    (tmp_path / "two").write_bytes(wrapped["mbox"] + b"\n" + envelope + second)
    assert "2 different runs" in fabdiff.refuses("report", tmp_path / "two")
