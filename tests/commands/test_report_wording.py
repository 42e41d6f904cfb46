"""What a report tells a reader who has never heard of fabdiff, on stored and made-up runs."""

import copy
import email
import email.policy
import re
import subprocess

import pytest

from fabdiff.commands.report.load import open_path
from fabdiff.model.cells import Cell
from fabdiff.model.metrics import EXACT_METRICS, METRICS, PARSED_METRICS
from fabdiff.report import glossary, gnuplot, mail, markdown, traffic
from fabdiff.report.request import Request
from support.made_up import BASE, NEW, header_of, pairs_of, text_of, trial_of, write_run
from support.running import EXAMPLE, ROOT, TIMED_WORKLOADS

RELEASED = ROOT / "tests/released/format-1/work"
SPIN = {"wait": "spin"}
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def opened():
    """Opens a run as `fabdiff report` does."""
    openings = []

    def open_run(run, anonymize=False):
        openings.append(open_path(run, None, anonymize=anonymize, with_bisect=True))
        return openings[-1].__enter__().stored

    yield open_run
    for opening in openings:
        opening.__exit__(None, None, None)


def mail_of(stored):
    """Return the subject and the body, each as one line."""
    raw = mail.render(stored, Request(text_only=True, anonymous=True))
    message = email.message_from_bytes(raw, policy=email.policy.strict)
    return message["Subject"], " ".join(message.get_content().replace("\\\n", "").split())


def test_the_mail_explains_itself_and_tells_each_finding_once(opened):
    subject, body = mail_of(opened(EXAMPLE, anonymize=True))
    assert subject.endswith("on verbs; likely cause: RNR timer 0.64 ms, was 655 ms")
    for words in (
        "fabdiff, a tool that",
        "This ran on QEMU and Soft-RoCE",
        "posts only 8 receives and pauses for 5ms after every 32 messages",
        "msgs_per_s: the payloads delivered each second",
        "FI_VERBS_MIN_RNR_TIMER=0 on 1.6.1: that is no cure",
        "fabdiff versions add 1.4.2 PREFIX_OF_1.4.2",
        "PREFIX_OF_1.4.2: the prefix",
        "stalls the sender",
        "The inline limit is",
    ):
        assert body.count(words) == 1, words
    assert not re.search(r"/path/|on: lab|is better than|possible cause", body)


def test_effects_of_an_rnr_stall_are_not_given_as_its_causes(opened):
    (cell,) = (cell for cell in opened(EXAMPLE).result.cells if cell.verdict == "better")
    assert [why.kind for why in cell.why][:3] == ["rnr", "inline", "attributes"]


def test_an_emulated_time_is_not_called_the_same_without_its_margin(opened):
    rows = [line for line in text_of(opened(EXAMPLE)).splitlines() if "msgs_per_s" in line]
    assert [row.endswith("within 3x") for row in rows[-3:]] == [True] * 3


@pytest.mark.parametrize(
    ("name", "in_subject", "in_body"),
    [
        ("run", "likely cause: FI_TCP_PREFETCH_RBUF_SIZE=0", "versions add old conda:1.22.0"),
        ("bisect", "since unbuffered", "versions add alike conda:1.22.0"),
        ("hunt", "starts collapsed", "versions add old conda:1.22.0"),
    ],
)
def test_each_kind_of_mail_has_its_traffic_and_reproduces_from_packages(
    opened, name, in_subject, in_body
):
    subject, body = mail_of(opened(RELEASED / name, anonymize=True))
    assert in_subject in subject
    assert in_body in body and "traffic: a " in body and "/path/" not in body


@pytest.mark.parametrize("anonymize", [False, True])
@pytest.mark.parametrize(
    ("version", "source"),
    [
        (
            {"source": "git:/home/me/ofi@main", "origin": COMMIT, "build": "/home/me/build"},
            f"git:YOUR_CLONE@{COMMIT} --build=YOUR_BUILD_COMMAND",
        ),
        (
            {"source": "/home/me/ofi", "commit": COMMIT, "dirty": True, "build": "/home/me/build"},
            f"PATCHED_TREE_OF_{COMMIT[:12]} --build=YOUR_BUILD_COMMAND",
        ),
        ({"source": "/home/me/ofi", "sha256": "f" * 64}, f"USERS_BUILD_{NEW}"),
        ({"source": "system", "release": "1.17.0"}, "PREFIX_OF_1.17.0"),
    ],
)
def test_the_commands_name_nothing_that_only_the_user_has(opened, out, version, source, anonymize):
    header = header_of([SPIN], address="10.1.2.3") | {"on": "ssh:daq1,daq2"}
    header["versions"][NEW]["version"] |= version
    run = write_run(out, header, pairs_of(SPIN, 2))
    text = markdown.render(opened(run, anonymize).document()).partition("### To reproduce")[2]
    _, commands, meanings = text.partition("###")[0].split("```")
    commands = " ".join(commands.replace("\\\n", "").split())
    assert f"versions add {NEW} {source}" in commands
    assert not re.search(r"/home|/path|daq|host-|address", commands)
    for placeholder in re.findall(r"(?<!FI_)\b[A-Z]{4,}[_,][\w.,]+", commands):
        assert f"**{placeholder}:**" in meanings


@pytest.mark.parametrize(
    ("slow_in_new", "words"),
    [((0, 3, 6, 9), "points to the machine"), ((1, 4, 7), "`fabdiff hunt conda:1.22.0 ")],
)
def test_starts_that_were_slow_together_are_not_blamed_on_a_version(
    opened, out, slow_in_new, words
):
    def rates(slow):
        return lambda number: {"rate": 3e4 if number in slow else 1e5}

    header = header_of([SPIN])
    trials = pairs_of(SPIN, 12, base=rates((0, 3, 6, 9)), new=rates(slow_in_new))
    # A night's name for a version means nothing to another command.
    header["versions"][BASE]["version"] |= {"name": "baseline", "source": "conda:1.22.0"}
    (cell,) = opened(write_run(out, header, trials)).result.cells
    assert words in cell.notes[0]


def test_a_cause_that_many_cells_share_is_told_once(opened, out):
    cells = [{"workload": "pingpong", "size": size} for size in (1, 2, 3)]
    trials = [t for cell in cells for t in pairs_of(cell, 12, "counting", new={"calls": 7})]
    stored = opened(write_run(out, header_of(cells, gates=["syscalls_per_msg"]), trials))
    for text in (text_of(stored), mail_of(stored)[1], markdown.render(stored.document())):
        assert text.count("sendto 7, was 4") == text.count("Variables differ") == 1
        assert text.count("As above: more sendto calls") == 2


@pytest.mark.parametrize(
    ("pairs", "rate", "words"),
    [
        (2, 42e5, "may be better than old (1.22.0), unproven: msgs_per_s +4,100%"),
        (2, 1e5 / 42, "looks worse than old (1.22.0), unproven: msgs_per_s -97.6%"),
        (2, 1e5, "not known yet (1 open)"),
        (20, 1e5, "nothing is worse (1 same)"),
    ],
)
def test_the_subject_never_passes_an_open_cell_off_as_unchanged(opened, out, pairs, rate, words):
    run = write_run(out, header_of([SPIN]), pairs_of(SPIN, pairs, new={"rate": rate}))
    assert words in opened(run).document().finding


def many_releases(out, releases):
    header = header_of([SPIN])
    for release in releases:
        header["versions"][release] = setup = copy.deepcopy(header["versions"][BASE])
        setup["version"] |= {"name": release, "release": release}
    header["sides"][1:] = [dict.fromkeys(("label", "client", "server"), one) for one in releases]
    rates = {BASE: 1e5} | {one: 1e5 / (1 + n % 3) for n, one in enumerate(releases)}
    trials = [
        trial_of(SPIN, side, number, rate=rate * (1 + (number * len(side) % 5) / 100))
        for number in range(16)
        for side, rate in rates.items()
    ]
    return write_run(out, header, trials)


def test_eleven_releases_get_one_table_in_their_order_and_a_colour_each(opened, out):
    in_order = ["1.4.2", "1.9.0", "1.10.1", "1.22.0", *(f"2.{minor}.0" for minor in range(6))]
    stored = opened(many_releases(out, in_order[::-1]))
    text = text_of(stored)
    assert text.count("95% interval") == 1
    assert re.findall(r"^  msgs_per_s on (\S+)", text, re.MULTILINE) == in_order
    assert [group.split()[0] for group in stored.document().groups()] == in_order
    (chart,) = (chart for chart in stored.charts() if chart.kind == "versions")
    assert chart.variables["rows"][1:] == in_order
    gnuplot.images([chart], "svg", None)
    script = "name = 'x'; kind = 'x'; heading_lines = caption_lines = 1; heading = caption = 'x'"
    script += "; array versions[1] = ['']; array panels[1] = ['']; format = 'svg'"
    script += "".join(f"; load '{ROOT}/plots/{part}.gp'" for part in ("layout", "common"))
    script += "; set print '-'; do for [v = 1:20] { print colour(v) }"
    assert len(set(subprocess.check_output(["gnuplot", "-e", script], cwd=out).split())) == 20


def test_a_remark_names_its_versions_unless_it_holds_for_all(opened, out):
    stored = opened(many_releases(out, ["2.0.0", "2.1.0", "2.2.0"]))
    for cell in stored.result.cells:
        cell.notes = ["Of all."] if cell.new == "2.1.0" else ["Of all.", "Of some."]
    notes = re.findall(r"^  (note.*)", text_of(stored), re.MULTILINE)
    assert notes == ["note: Of all.", "note on 2.0.0, 2.2.0: Of some."]


@pytest.fixture
def twelve_cells(opened, out):
    def with_rate(rate):
        cells = [SPIN | {"workload": "stream", "window": window} for window in range(1, 13)]
        trials = [trial for cell in cells for trial in pairs_of(cell, 16, new={"rate": rate})]
        return opened(write_run(out, header_of(cells), trials))

    return with_rate


def test_cells_that_did_not_change_and_share_a_wait_and_size_get_no_chart(twelve_cells):
    assert list(twelve_cells(1e5).charts()) == []


def test_only_the_worst_cells_are_charted_unless_all_are_asked_for(twelve_cells, monkeypatch):
    stored = twelve_cells(5e4)
    assert [chart.kind for chart in stored.charts()] == ["ratios", *["starts"] * 3]
    monkeypatch.setenv("FABDIFF_CHARTS", "all")
    assert [chart.kind for chart in stored.charts()] == ["ratios", *["starts"] * 12]


@pytest.mark.parametrize("workload", TIMED_WORKLOADS)
def test_every_workload_is_described_with_its_values(workload):
    text = traffic.describe(Cell({"workload": workload, "wait": "hybrid", "batch": 4}).values)
    assert "--" not in text and not text.startswith("as ")
    assert "batch=4 (the entries that each fi_cq_read asks for)" in text


def test_every_metric_has_a_meaning_that_stands_alone():
    names = METRICS | EXACT_METRICS | PARSED_METRICS
    meanings = {one.lead: one.text for one in glossary.sections(" ".join(names))[0].blocks}
    leaning = r" \(|its |their |that card|the same|the part |the syscalls among"
    assert [name for name in names if re.match(leaning, meanings[name])] == []
