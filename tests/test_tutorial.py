"""The tutorial's commands run as written, and it quotes its report truly."""

import email
import email.policy
import os
import re
import shlex
import subprocess

import pytest

from support.running import ROOT, fresh_home

PAGE = (ROOT / "docs/tutorial.md").read_text()
# By a word of the command. Whether a timed run proves the loss depends on the machine.
EXIT_CODES = {"--exact": [1], " compare ": [0, 1, 4], " survey ": [1, 3], "": [0]}


def blocks(language, page=PAGE):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def stand_in_checkout(directory):
    """Lead to the real checkout from a directory that can take the results."""
    (directory / "ci").mkdir()
    (directory / "ci/setup").write_text(f"#!/bin/sh\nexec {shlex.quote(f'{ROOT}/ci/setup')}\n")
    (directory / "ci/setup").chmod(0o755)
    (directory / "results").mkdir()
    for name in (".venv", "results/examples"):
        (directory / name).symlink_to(ROOT / name)


@pytest.mark.full
def test_the_commands_run_as_written(fabdiff, tmp_path):
    stand_in_checkout(tmp_path)
    commands = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    script = "".join(f"{line} >{n}.out 2>&1; echo $?\n" for n, line in enumerate(commands))
    env = os.environ | {"FABDIFF_HOME": str(fresh_home(fabdiff.home.with_name("tutorial")))}
    shell = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    said = {}
    for n, (line, code) in enumerate(zip(commands, shell.stdout.split(), strict=True)):
        kind = next((word for word in EXIT_CODES if word in line), "")
        said[kind] = " ".join((tmp_path / f"{n}.out").read_text().split())
        assert int(code) in EXIT_CODES[kind], said[kind]

    assert "new against old: of 2 cells" in said[" compare "]
    rise = re.search(r"the largest loss is lib_instructions_per_msg \+(.*?)%", said["--exact"])
    assert 8 < float(rise[1]) < 10
    assert "smr_ep_progress, smr_format_tx_pend and smr_generic_sendmsg" in said["--exact"]
    assert "sockets fails" in said[" survey "]
    assert "the first bad" in (tmp_path / "results/first.html").read_text()
    mail = (tmp_path / "results/first.eml").read_bytes()
    assert "2.5.1" in email.message_from_bytes(mail, policy=email.policy.default)["Subject"]


def test_it_and_the_readme_quote_the_stored_reports_truly(fabdiff):
    names = ("2.4.0-vs-2.5.1", "survey-2.4.0-vs-2.5.1.tar.xz")
    reports = "".join(fabdiff("report", ROOT / "results/examples" / name).stdout for name in names)
    for quotes in (blocks("text"), blocks("text", (ROOT / "README.md").read_text())):
        assert quotes
        assert [quoted for quoted in quotes if quoted not in reports] == []
