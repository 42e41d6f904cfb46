"""A survey compares the first answers of fi_getinfo, on a driver that makes them up."""

import msgspec
import pytest

from fabdiff.commands.survey.stored import conclude
from fabdiff.model.survey import FirstAnswer, Offer
from support.fake_driver import compare
from support.made_up import BASE, NEW, text_of

USUAL = FirstAnswer(
    names={"provider": "tcp"}, flags={"caps": ["FI_MSG", "FI_RMA"]}, limits={"tx_attr.size": 1024}
)
REFUSAL = FirstAnswer(error="No data available")


@pytest.fixture
def survey(fake, out):
    fake.offers = lambda name: [Offer("tcp", "rdm")]
    fake.figures = lambda job, version: {"seconds": 0.01}

    def run(of_new, **settings):
        fake.first_answer = lambda name, fields: USUAL if name == BASE else of_new(fields)
        axes = {"workload": ["duplex"], "wait": ["spin"], "size": [64]}
        judged = conclude(out, compare(out, **({"survey": "all", "axes": axes} | settings)))
        return judged.result, " ".join(text_of(judged).split())

    return run


def test_a_lost_capability_and_a_smaller_limit_are_told_and_do_not_fail(survey):
    less = msgspec.structs.replace(USUAL, flags={"caps": ["FI_MSG"]}, limits={"tx_attr.size": 256})
    result, text = survey(lambda fields: USUAL if fields else less)
    assert "Asked with no hints: caps lacks FI_RMA; tx_attr.size is 256, was 1,024." in text
    assert text.count("Asked") == 1
    assert result.exit_code() == 0


def test_a_gain_is_not_told(survey):
    more = msgspec.structs.replace(
        USUAL, flags={"caps": ["FI_MSG", "FI_RMA", "FI_HMEM"]}, limits={"tx_attr.size": 4096}
    )
    result, text = survey(lambda fields: more, survey="mpi")
    assert "For 4 sets of hints, fi_getinfo gives the same provider" in text
    assert {one.hints for one in result.survey.getinfo} == {"none", "mpi"}


def test_typical_hints_that_are_refused_are_only_told(survey):
    result, text = survey(lambda fields: REFUSAL if "FI_MULTI_RECV" in str(fields) else USUAL)
    assert "Asked for tcp rdm with the hints of rpc: refused (No data available)." in text
    assert result.exit_code() == 0


def test_the_users_own_hints_that_are_refused_are_a_no(survey, tmp_path):
    (hints := tmp_path / "hints.toml").write_text('tx_attr.caps = ["FI_FENCE"]\n')
    result, text = survey(
        lambda fields: REFUSAL if "tx_attr.caps" in fields else USUAL, hints=str(hints)
    )
    assert f"? No: {NEW} refuses your hints." in text
    assert (result.survey.answer, result.exit_code()) == ("no", 3)
