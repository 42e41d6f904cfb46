"""The tutorial's commands run as written, and it quotes its report truly."""

import email
import email.policy
import os
import re
import shlex
import subprocess

from support.running import ROOT, fresh_home

PAGE = (ROOT / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def stand_in_checkout(directory):
    """Lead to the real checkout from a directory that can take the results."""
    (directory / "ci").mkdir()
    (directory / "ci/setup").write_text(f"#!/bin/sh\nexec {shlex.quote(f'{ROOT}/ci/setup')}\n")
    (directory / "ci/setup").chmod(0o755)
    (directory / "results").mkdir()
    for name in (".venv", "results/examples"):
        (directory / name).symlink_to(ROOT / name)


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
        kind = "exact" if "--exact" in line else "timed" if " compare " in line else "other"
        said[kind] = " ".join((tmp_path / f"{n}.out").read_text().split())
        # Whether the timed run proves the loss depends on the machine.
        assert code in {"exact": ["1"], "timed": ["0", "1", "4"], "other": ["0"]}[kind], said[kind]

    assert "new against old: of 2 cells" in said["timed"]
    rise = re.search(r"the largest loss is lib_instructions_per_msg \+(.*?)%", said["exact"])
    assert 8 < float(rise[1]) < 10
    assert "smr_ep_progress, smr_format_tx_pend and smr_generic_sendmsg" in said["exact"]
    assert "tagged, shm, spin, 4 KiB" in (tmp_path / "results/first.html").read_text()
    mail = (tmp_path / "results/first.eml").read_bytes()
    assert "2.5.1" in email.message_from_bytes(mail, policy=email.policy.default)["Subject"]


def test_it_quotes_the_stored_report_truly(fabdiff):
    report = fabdiff("report", ROOT / "results/examples/2.4.0-vs-2.5.1").stdout
    assert blocks("text")
    assert [quoted for quoted in blocks("text") if quoted not in report] == []
