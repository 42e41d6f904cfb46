"""A run of format 3 stored no policy and no rules, and is still judged by those that it had."""

import json

import pytest

from support.specimens import RELEASED, differences

SPECIMENS = RELEASED / "format-3"
EXPECTED = json.loads((SPECIMENS / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_keeps_its_answer_standings_and_findings(fabdiff, name):
    result = json.loads(fabdiff("report", SPECIMENS / f"{name}.tar.xz", "--format=json").stdout)
    expected = dict(EXPECTED[name])
    if result.get("survey"):  # The findings are compared below, and their wording is today's.
        assert result["headline"].startswith(expected.pop("headline").partition(": ")[0])
    assert list(differences(expected, result)) == []
