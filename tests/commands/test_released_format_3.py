"""A run of format 3 stored no policy and no rules, and is still judged by those that it had."""

import json

import pytest

from support.specimens import RELEASED, differences

SPECIMENS = RELEASED / "format-3"
EXPECTED = json.loads((SPECIMENS / "expected.json").read_text())
# Today's headline calls an exact count no CPU time, and gives its figures.
_COUNTED = EXPECTED["exact-survey"]
_COUNTED["headline"] = _COUNTED["headline"].replace("takes more CPU", "does more work a message")
_COUNTED["headline"] = _COUNTED["headline"].replace("+3.0% in", "from 1.88k to 1.94k, +3.0%, in")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_keeps_its_answer_standings_and_findings(fabdiff, name):
    result = json.loads(fabdiff("report", SPECIMENS / f"{name}.tar.xz", "--format=json").stdout)
    assert list(differences(EXPECTED[name], result)) == []
