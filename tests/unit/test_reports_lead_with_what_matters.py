"""What a report says first, and in whose terms, on made-up figures."""

import math
import random
import shlex

import msgspec

from fabdiff.analysis.judging import judge_run
from fabdiff.commands.compare.charts import overview
from fabdiff.commands.compare.stored import Comparison
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.planning.planner import plan
from fabdiff.report import reproduction, text
from fabdiff.report.layout import shell_lines
from fabdiff.runner.loop import measure
from support.fake_driver import compare, fake_version
from support.made_up import BASE, NEW, as_header, header_of, pairs_of, samples_of, text_of

CRASH = {"status": "failed", "failure": "crash", "reason": "the client was ended by SIGSEGV"}
RATE = {"gates": ["msgs_per_s"], "counting": False, "long": False}


def test_a_survey_fits_one_screen_with_the_answer_first_and_changes_in_plain_terms(fake, out):
    changes = {
        "regmr": {"rate": 5e4},
        "pingpong": {},
        "tagged": {"rate": 5e4},
        "read": CRASH,
        "write": {"rate": 2e5},
    }
    fake.offers = lambda name: [Offer("tcp", "rdm", 128, 4, ())]
    fake.figures = lambda job, version: (
        {"rss": (177 if version.origin == NEW else 94) * 10**6, "seconds": 0.03}
        | changes.get(job.cell.workload.name if version.origin == NEW else "", {})
    )
    axes = {"workload": list(changes), "endpoint": ["rdm"]}
    document = conclude(out, compare(out, survey="all", axes=axes, turns=False)).document()
    brief = text.render(document)
    assert len(brief.splitlines()) <= 24 < len(text.render(document, verbose=True).splitlines())
    said, in_order = (
        " ".join(brief.split()),
        (
            f"Can I upgrade from {BASE} to {NEW}? No.",
            "1. tcp crashes",
            "2. tcp is slower (from 100k to 50k messages a second, -50%",
            "3. tcp takes more memory (from 94 to 177 MB a process",
            "4. tcp is slower to set up (from 10 to 20 µs a registration",
            "Better: tcp is faster",
        ),
    )
    places = [said.index(words) for words in in_order]
    assert places == sorted(places)
    assert places[0] == 0


def test_an_unproven_gain_is_called_a_gain():
    run = samples_of(header_of([{}], **RATE), pairs_of({}, 2, new={"rate": 2e5}))
    assert "a gain of msgs_per_s +100% is unproven" in judge_run(run).headline


def test_a_gain_that_is_only_shown_not_to_be_a_loss_is_in_the_headline():
    dice = random.Random(1)
    trials = pairs_of({}, 40, new=lambda number: {"rate": 1.1e5 * math.exp(dice.gauss(0, 0.05))})
    results = (
        judge_run(samples_of(header_of([{}], **RATE), trials[: 2 * pairs]))
        for pairs in range(6, 40)
    )
    headlines = [one.headline for one in results if one.cells[0].standing == "not worse"]
    assert any("is likely, but not proven" in headline for headline in headlines)


def mixed_pair(out):
    versions = {name: fake_version(name) for name in (BASE, NEW)}
    planner = plan([BASE, f"{BASE}:{NEW}"], Settings.of(RATE), given=versions)
    return Comparison(out, measure(planner, out, resume=False))


def test_a_mixed_pair_is_said_to_work(fake, out):
    assert f"The mixed pair {BASE}:{NEW} works" in text_of(mixed_pair(out))


def test_the_subject_says_which_halves_cannot_talk(fake, out):
    fake.figures = lambda job, version: CRASH if job.side.client != job.side.server else {}
    subject = mixed_pair(out).document().finding
    assert f"{BASE} as client and {NEW} as server cannot talk" in subject


def test_in_the_chart_of_ratios_worse_lies_on_the_right_and_proofs_set_the_scale():
    slower, faster, wild = ({"size": size} for size in (8, 16, 32))
    trials = [
        *pairs_of(slower, 20, new={"rate": 8e4}),
        *pairs_of(faster, 20, new={"rate": 1.2e5}),
        *pairs_of(wild, 8, new=lambda number: {"rate": 1e3 if number % 4 else 2e5}),
    ]
    run = samples_of(header_of([slower, faster, wild], **RATE), trials)
    (chart,) = overview.ratios(run, judge_run(run).cells)
    harm_by_call = {row[4]: row[1] for row in chart.blocks[0][1]}
    assert harm_by_call[-1] < 0 < harm_by_call[1] < chart.variables["reach"] < 1 < harm_by_call[0]


def test_debians_package_is_named_so_that_others_can_fetch_it():
    header = as_header(header_of([{}]))
    header.versions[BASE] = msgspec.structs.replace(header.versions[BASE], package="debian:trixie")
    assert reproduction.additions(header, [BASE])[0][4] == "debian:trixie"


def test_a_long_argument_is_broken_between_its_words():
    command = ["fabdiff", "--run=" + " ".join(["./program --iterations 1000"] * 6)]
    lines = shell_lines(command, 50)
    assert shlex.split("\n".join(lines).replace("\\\n", "")) == command
    assert sum(line.count("iterations") for line in lines) == 6
