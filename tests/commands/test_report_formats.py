"""`fabdiff report` as mail, archive, Markdown and JUnit, on the committed example."""

import email
import email.policy
import io
import json
import os
import shlex
import shutil
import subprocess
import tarfile
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fabdiff.analysis.details import Details
from fabdiff.commands.compare.charts import sweeps
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.report import markdown
from fabdiff.report.layout import shell_lines
from fabdiff.store.directory import read_header
from fabdiff.store.format_1 import upgrade_header
from support.made_up import header_of, pairs_of, samples_of
from support.running import EXAMPLE, HOSTILE, altered_example, parts_of_mail
from support.summaries import write_nights

pytestmark = pytest.mark.charts

FINDING = "libfabric 1.6.1 is better than 1.4.2: msgs_per_s (emulated) +2,187% on verbs"


def write_mail(fabdiff, run, path, *flags):
    fabdiff("report", run, "--format=mail", "--out", path, *flags)
    return email.message_from_bytes(path.read_bytes(), policy=email.policy.strict)


def send_dry(path):
    identity = ("--from=Tester <tester@example.invalid>", "--to=list@example.invalid")
    argv = ["git", "send-email", "--dry-run", "--confirm=never", *identity, path]
    return subprocess.check_output(argv, stdin=subprocess.DEVNULL, text=True, cwd=path.parent)


def test_the_mail_states_the_finding_and_its_archive_gives_the_same_result(fabdiff, tmp_path):
    mail = write_mail(fabdiff, EXAMPLE, path := tmp_path / "a.eml", "--to=list@example.invalid")
    body, files = parts_of_mail(mail)
    assert mail["Subject"].startswith(FINDING)
    assert mail["From"].addresses[0].domain and mail["Date"].datetime
    assert max(map(len, body.splitlines())) <= 72
    assert "not 655 ms" in body
    assert "fabdiff compare 1.4.2 1.6.1 --gate=msgs_per_s --set=workload=overrun" in body
    assert "--on=lab" in body
    assert files["ratios.png"].startswith(b"\x89PNG")
    assert path.stat().st_size <= 100_000
    assert "Dry-OK" in send_dry(path)
    (archive := tmp_path / "saved.tar.xz").write_bytes(files["fabdiff-run.tar.xz"])
    subprocess.run(["tar", "xf", archive], cwd=tmp_path, check=True)
    original = fabdiff("report", EXAMPLE, "--format=json", "--anonymize").stdout
    for source in (path, archive, tmp_path / "fabdiff-run"):
        assert fabdiff("report", source, "--format=json").stdout == original


@pytest.mark.parametrize(
    ("kilobytes", "holds"),
    [(40, "less time series"), (30, "trials of the first"), (17, "no trials")],
)
def test_a_smaller_mail_keeps_fewer_trials_and_the_same_tables(fabdiff, tmp_path, kilobytes, holds):
    room = f"--max-size={kilobytes} KB"
    packed = fabdiff(
        "report",
        EXAMPLE,
        "--format=archive",
        "--out",
        tmp_path / "a",
        f"--max-size={kilobytes // 2}k",
    )
    assert holds in packed.stderr
    write_mail(fabdiff, EXAMPLE, path := tmp_path / "a.eml", room)
    assert len(path.read_bytes().replace(b"\n", b"\r\n")) <= kilobytes * 1024
    original = fabdiff("report", EXAMPLE, "--anonymize").stdout
    for source in (path, tmp_path / "a"):
        opened = fabdiff("report", source)
        assert opened.stdout == original
        assert "was anonymized" in opened.stderr


def test_a_text_only_mail_draws_its_charts_in_characters(fabdiff, tmp_path):
    mail = write_mail(fabdiff, EXAMPLE, path := tmp_path / "a.eml", "--text-only")
    assert mail.get_content_type() == "text/plain"
    rows = [line for line in mail.get_content().splitlines() if line.lstrip().startswith("1.")]
    slow, fast = [row.index("*") for row in rows if "|" in row][:2]
    assert slow < fast
    assert max(map(len, mail.get_content().splitlines())) <= 72
    assert "Dry-OK" in send_dry(path)


def test_without_gnuplot_a_mail_and_a_page_still_come(fabdiff, tmp_path):
    for name in ("mail", "html"):
        done = fabdiff("report", EXAMPLE, f"--format={name}", env={"PATH": str(tmp_path)})
        assert "+2,187%" in done.stdout
        assert "gnuplot is not installed" in done.stderr


def test_junit_fails_a_worse_cell_and_passes_the_rest(fabdiff, tmp_path):
    run = altered_example(tmp_path, lambda header: header["sides"].reverse())
    root = ElementTree.fromstring(fabdiff("report", run, "--format=junit").stdout)
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("4", "1", "0")
    assert root.find(".//testcase[failure]").get("name") == "overrun, verbs, epoll, 128 B"
    assert "655 ms" in root.find(".//failure").text


def test_a_history_can_be_mailed_and_charted(fabdiff, out, tmp_path):
    write_nights(out, 20, 2, libfabric=lambda night: 1.3 if night >= 10 else 1)
    mail = write_mail(fabdiff, out, path := tmp_path / "a.eml")
    assert mail["Subject"].startswith("2 cells look worse than the baseline: ")
    assert mail["Subject"].endswith("since 2026-01-11, with 2.7.0 (00000000000a)")
    assert "libfabric: a step at 2026-01-11" in parts_of_mail(mail)[0]
    assert "history.png" in parts_of_mail(mail)[1]
    assert fabdiff("report", path).stdout == fabdiff("report", out).stdout
    assert "node1" not in fabdiff("report", out, "--format=mail", "--text-only").stdout


def test_every_chart_is_drawn_as_pdf_and_names_its_machine_and_provider(fabdiff, tmp_path):
    fabdiff("report", EXAMPLE, "--charts", tmp_path, "--image-format=PDF,svg")
    kinds = {path.name.partition("-")[0] for path in tmp_path.glob("*.pdf")}
    assert kinds == {"ratios", "starts", "syscalls", "pcie", "throughput"}
    for picture in tmp_path.glob("*.svg"):
        assert picture.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert "On QEMU and Soft-RoCE (" in (drawn := picture.read_text())
        assert "provider verbs" in drawn
        assert ("(emulated times)" in drawn) != picture.name.startswith(("syscalls", "pcie"))
        # The chart of ratios colours by better and worse; any other, the second version orange.
        is_of_ratios = picture.name.startswith("ratios")
        assert ("rgb(  0, 114, 178)" if is_of_ratios else "rgb(230, 159,   0)") in drawn


def make_hostile(header):
    header["hosts"][0]["name"] = HOSTILE
    header["sides"][1]["label"] = HOSTILE
    header["command"].append(HOSTILE)
    header["versions"]["1.6.1"]["version"]["release"] = "1.4.2"  # so that the subject has the name


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    run = altered_example(tmp_path_factory.mktemp("hostile"), make_hostile)
    trials = run / "trials.jsonl"
    trials.write_text(trials.read_text().replace('"side":"1.6.1"', f'"side":{json.dumps(HOSTILE)}'))
    return run


def test_hostile_text_stays_text_in_a_mail(fabdiff, hostile, tmp_path):
    note = f"{HOSTILE}\n\nCc: victim@example.invalid\n\nFrom here"
    for flags in (["--no-anonymize"], ["--no-anonymize", "--text-only"]):
        mail = write_mail(fabdiff, hostile, path := tmp_path / "a.eml", "--note", note, *flags)
        assert "Bcc" not in mail
        assert "\n" not in mail["Subject"]
        assert "<script>" in mail["Subject"] and "Zoë" in mail["Subject"]
        assert "Zoë" in parts_of_mail(mail)[0]
        assert "victim" not in send_dry(path)
    assert not [*tmp_path.rglob("pwned"), *fabdiff.home.glob("pwned")]


def test_hostile_text_stays_text_in_markdown_junit_and_charts(fabdiff, hostile, tmp_path):
    report = ("report", hostile, "--no-anonymize")
    done = fabdiff(*report, "--format=markdown", "--note", HOSTILE, "--charts", tmp_path)
    page = MarkdownIt("commonmark").enable("table").render(done.stdout)
    assert "<script>" not in page
    assert '<td style="text-align:right">+2,187%</td>' in page
    assert "`touch pwned`" in page
    assert "6 charts" in done.stderr
    for picture in tmp_path.glob("*.svg"):
        assert "a_b" in "".join(ElementTree.parse(picture).getroot().itertext())
    assert not list(tmp_path.rglob("pwned"))
    root = ElementTree.fromstring(fabdiff(*report, "--format=junit").stdout)
    assert "<script>" in root[0].get("name")


@given(st.text("ab1_*`[]<>|~&$#@!-+=.)\\: é", min_size=1).map(str.strip).filter(bool))
@example("1.")
@example("11) a")
def test_any_text_survives_markdown(text):
    (_, inline, _) = MarkdownIt("commonmark").enable("strikethrough").parse(markdown.escape(text))
    assert {child.type for child in inline.children} == {"text"}
    assert "".join(child.content for child in inline.children).replace("\u200b", "") == text


def test_a_wrapped_command_reaches_a_shell_unchanged():
    argv = ["printf", "%s\\0", "", "--flag", "x" * 200, HOSTILE.replace("\r", ""), "it's " * 40]
    lines = shell_lines(argv, 72)
    assert max(map(len, lines)) <= 72
    assert (
        subprocess.check_output(["sh", "-c", "\n".join(lines)], text=True).split("\0")[:-1]
        == argv[2:]
    )


@pytest.mark.parametrize("name", ["a'b", 'a"b', "a`b`", "a\nb", "<script>", "=1+1", "Zoë"])
def test_an_unsafe_version_name_is_refused_when_it_is_entered(fabdiff, name):
    assert "cannot name a version" in fabdiff.refuses("versions", "add", name, "system")


SECRETS = ("daq17", "cern", "alice", "10.9.8.7", "fd00", "0002:c903", "secret", "/opt", "physics")


def make_personal(header):
    on = "ssh:alice@daq17.cern.example,10.9.8.7"
    header |= {"on": on, "command": ["fabdiff", "compare", "--on", on, "--out", "secret"]}
    header["config"] |= {"account": "physics", "alongside": "tools/secret --at fd00::17"}
    header["hosts"][0] |= {"name": "DAQ17", "reached_as": "alice@daq17.cern.example"}
    header["hosts"][0]["peer_nics"]["client"]["gid"] = "fd00:0000:0000:0000:0002:c903:00a1:0001"
    header["versions"]["1.6.1"]["version"] |= {
        "source": "git:../secret plans/libfabric@alice-fix",
        "library": "/home/alice/secret plans/lib/libfabric.so.1",
        "build": "sh '/home/alice/secret plans/build' && cp secret/x $PREFIX/lib",
        "env": {"FI_LOG_DIR": "/home/alice/secret", "PEER_GUID": "0002:c903:00a1:0001"},
    }


def test_anonymizing_reaches_the_text_the_charts_and_the_archive(fabdiff, tmp_path):
    run = altered_example(tmp_path, make_personal)
    crash = {"cell": "provider=verbs,size=128", "side": "1.6.1", "kind": "timing", "round": 99}
    output = "daq17: 10.9.8.7:4711 refused /home/alice/secret plans/lib/x.so for alice"
    crash |= {"status": "failed", "started": 0, "seconds": 1, "reason": "lost", "output": output}
    with (run / "trials.jsonl").open("a") as trials:
        print(json.dumps(crash), file=trials)
    flags = ("--note=Seen on daq17.", "--charts", tmp_path / "charts")
    mail = write_mail(fabdiff, run, path := tmp_path / "a.eml", *flags)
    body, files = parts_of_mail(mail)
    with tarfile.open(fileobj=io.BytesIO(files["fabdiff-run.tar.xz"])) as tar:
        packed = [f"{member.get_info()} {tar.extractfile(member).read()}" for member in tar]
    drawn = [chart.read_text() for chart in tmp_path.glob("charts/*.gp")]
    everything = " ".join([str(mail.items()), body, *packed, *drawn]).lower()
    assert [word for word in (*SECRETS, "plans", str(tmp_path)) if word in everything] == []
    assert "Seen on host-" in body
    assert "libibverbs.so.1.14.44.0" in body
    before, after = (
        json.loads(fabdiff("report", one, "--format=json").stdout) for one in (run, path)
    )
    assert [cell["metrics"] for cell in before["cells"]] == [c["metrics"] for c in after["cells"]]


def test_a_host_named_like_one_of_our_words_changes_no_cell():
    header = read_header(EXAMPLE)
    header.hosts[0].name = "verbs"
    header.command = shlex.split("fabdiff compare --provider verbs --on ssh:verbs")
    clean = Anonymizer([header]).clean(header)
    assert (clean.hosts[0].name, clean.cells) == ("host-1", header.cells)
    assert clean.command[2:] == ["--provider", "verbs", "--on", "ssh:host-1"]


def test_a_workload_with_any_speed_is_charted():
    header = upgrade_header(header_of([{}, {"wait": "spin"}]))
    header["catalogue"]["workloads"][0]["speed"] = "gbit_per_s"
    run = samples_of(header, pairs_of({}, 1) + pairs_of({"wait": "spin"}, 1))
    chart = next(sweeps.by_wait(run, Details([])))
    assert "gbit_per_s (Gbit/s)" in chart.variables["panels"]


def test_an_archive_writes_nothing_outside_its_own_directory(fabdiff, tmp_path):
    with tarfile.open(path := tmp_path / "evil.tar.xz", "w:xz") as tar:
        for name in ("x/../run.json", f"{tmp_path}/escaped/run.json"):
            tar.addfile(tarfile.TarInfo(name))
        link = tarfile.TarInfo("x/trials.jsonl")
        link.type, link.linkname = tarfile.SYMTYPE, os.devnull
        tar.addfile(link)
    assert "holds no run" in fabdiff.refuses("report", path)
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:40])
    assert "damaged" in fabdiff.refuses("report", path)


def test_a_run_that_this_fabdiff_cannot_follow_is_refused(fabdiff, tmp_path):
    run = altered_example(tmp_path, lambda header: header["cells"][0].update(workload="burst"))
    assert "does not know workload burst" in fabdiff.refuses("report", run)
    shutil.copy(EXAMPLE / "run.json", run)
    (run / "trials.jsonl").write_text(
        (run / "trials.jsonl").read_text().replace('"wakeups"', '"x"')
    )
    assert "Delete its line" in fabdiff.refuses("report", run)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--format=mail", "--max-size=1k"], "Give at least"),
        (["--format=mail", "--max-size=big"], "--max-size"),
        (["--format=mail", "--to=a@b\nBcc: c@d"], "is not an address"),
        (["--format=mail", "--from=me"], "is not an address"),
        (["--text-only"], "goes with --format mail"),
        (["--format=html", "--bisect=."], "must name a bisect"),
        (["--format=pdf"], '"pdf" is unknown'),
    ],
)
def test_bad_flags_are_refused(fabdiff, flags, words):
    assert words in fabdiff.refuses("report", EXAMPLE, *flags)
