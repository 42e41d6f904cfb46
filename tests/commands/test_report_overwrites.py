"""`report --out` never overwrites what it reads, under any name."""

import shutil

import pytest

from support.running import Fabdiff
from support.specimens import RELEASED


@pytest.fixture
def here(tmp_path):
    for name in ("survey", "bisect", "nights"):
        shutil.copytree(RELEASED / "format-2/work" / name, tmp_path / name)
    shutil.copy(RELEASED / "format-2/work/report.eml", tmp_path)
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "00.txt").write_text('{"latency_us": 2.5}\n')
    (tmp_path / "linked").symlink_to("old")
    (tmp_path / "new/00.txt").rename(tmp_path / "sample")
    (tmp_path / "new/00.txt").symlink_to("../sample")
    (tmp_path / "survey/summary.json").rename(tmp_path / "moved")
    (tmp_path / "survey/summary.json").symlink_to("../moved")
    return Fabdiff(tmp_path, forks=True)


@pytest.mark.parametrize(
    ("inputs", "out"),
    [
        ("--base old/ --new new/", "old/00.txt"),
        ("--base old/*.txt --new new/", "linked/00.txt"),
        ("--base old/ --new new/", "sample"),
        ("report.eml", "old/../report.eml"),
        ("survey", "survey/trials.jsonl"),
        ("survey/run.json", "moved"),
        ("survey", "survey/files/*"),
        ("survey", "bisect/bisect.json"),
        ("bisect", "bisect/probe-old-alike/trials.jsonl"),
        ("nights", "nights/accepted.json"),
        ("nights", "nights/runs/2026-12-31/excerpt.json"),
    ],
)
def test_an_input_is_not_overwritten(here, inputs, out):
    (path,) = here.home.glob(out)
    before = path.read_bytes()
    assert "would overwrite" in here.refuses("report", *inputs.split(), "--out", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("out", ["survey/report.txt", "summary.json"])
def test_an_earlier_report_is_replaced_wherever_it_lies(here, out):
    (here.home / out).write_text("earlier")
    here("report", "survey", "--out", out)
    assert "tcp takes more memory" in (here.home / out).read_text()
