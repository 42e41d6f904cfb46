"""`fabdiff triage` on real versions: workarounds, reproducers, the commit, and what it trusts."""

import email
import email.policy
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.history import BUILD
from support.running import ROOT, altered_example, parts_of_mail

pytestmark = pytest.mark.heavy

RXM = ("--provider=tcp+rxm", "--workload=tagged-pingpong", "--wait=spin")
QUICK = ("--counting=off", "--long=off")


def triaged(fabdiff, run, *flags, expect=0):
    """Name the run's own new version as the only release, so that nothing is downloaded."""
    (finding,) = fabdiff.json("triage", run, "--releases=system", *flags, expect=expect)["findings"]
    return finding


def record_of(fabdiff, name):
    return next(one for one in fabdiff.json("versions", "list") if one["name"] == name)


def built(fabdiff, finding, directory):
    """Compile a reproducer strictly against 1.11 and 1.22, and give the older's program."""
    source = Path(shutil.copy(finding["reproducer"], directory))
    assert len(source.read_text().splitlines()) < 300
    assert source.read_text().splitlines()[1] == " * cc -O2 -Wall -o repro repro.c -lfabric"
    for name in ("1.22.0", "1.11.0"):
        version = record_of(fabdiff, fabdiff.version(name))
        flags = ["-O2", "-Wall", "-Werror", f"-I{version['include_dir']}"]
        link = [version["library"], "-Wl,--allow-shlib-undefined"]
        subprocess.run(["cc", *flags, source, *link, "-o", directory / "repro"], check=True)
    return directory / "repro"


def run_alone(fabdiff, program, name):
    """Run a reproducer with nothing but a version's libraries and variables."""
    version = record_of(fabdiff, name)
    env = {"LD_LIBRARY_PATH": str(Path(version["library"]).parent), **version["env"]}
    return subprocess.run([program], env=env, capture_output=True, text=True)


def figure(done, name):
    assert done.returncode == 0, done.stderr
    return float(re.search(rf"{name} (\S+)", done.stdout)[1])


@pytest.mark.alone
@pytest.mark.full
def test_rxms_memory_is_taken_back_by_a_variable_and_shown_without_fabdiff(fabdiff, out, tmp_path):
    old, new = fabdiff.version("system"), fabdiff.version("2.6.0")
    flags = (*RXM, "--long=off", "--gate=rss_bytes", "--out", out)
    text = fabdiff("compare", old, new, *flags, env={"FABDIFF_PROFILE": "on"}, expect=1).stdout
    assert re.search(r"[\d.]+ MB in a pool of rxm_prepost_recv", " ".join(text.split()))
    finding = triaged(fabdiff, out)
    assert [*finding["remedy"]["env"]] == ["FI_OFI_RXM_MSG_RX_SIZE"]
    assert finding["remedy"]["recovers"] > 0.5
    assert finding["remedy"]["costs"] is not None
    program = built(fabdiff, finding, tmp_path)
    before, after = (figure(run_alone(fabdiff, program, name), "memory_mb") for name in (old, new))
    assert after > 1.5 * before

    fabdiff("report", out, "--format=mail", "--out", mail := tmp_path / "report.eml")
    body, files = parts_of_mail(
        email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
    )
    assert "export FI_OFI_RXM_MSG_RX_SIZE=" in body
    assert str(tmp_path) not in body
    assert files["repro-1.c"] == finding["source"].replace("repro.c", "repro-1.c")
    assert "```c\n/*\n * cc -O2" in fabdiff("report", mail, "--format=markdown").stdout


@pytest.mark.alone
@pytest.mark.full
def test_a_variable_on_the_older_side_lets_old_and_new_talk(fabdiff, out):
    old, new = fabdiff.version("system"), fabdiff.version("2.6.0")
    flags = ("--provider=tcp+rxm", "--workload=tagged-pingpong", "--set=on_base=server")
    fabdiff("compare", old, new, *flags, "--timeout=1s", "--out", out, expect=3)
    finding = triaged(fabdiff, out)
    assert "The server keeps 1.17.0." in finding["source"]
    remedy = finding["remedy"]
    assert (remedy["env"], remedy["on"]) == ({"FI_OFI_RXM_ENABLE_DYN_RBUF": "0"}, [old])


@pytest.mark.full
def test_a_crash_is_dated_and_shown_without_fabdiff(fabdiff, plain, out, tmp_path):
    old, latest = fabdiff.version("1.15.2"), fabdiff.version("2.6.0")
    flags = ("--provider=shm", "--workload=scenario", "--set=seed=6", "--timeout=20s")
    fabdiff("compare", old, plain, *flags, "--out", out, expect=3)
    (finding,) = fabdiff.json("triage", out, f"--releases=system,{latest}")["findings"]
    dates = finding["last_good"], finding["first_bad"], finding["mended_in"]
    assert dates == ("1.15.2", "1.17.0", "2.6.0")
    program = built(fabdiff, finding, tmp_path)
    assert run_alone(fabdiff, program, old).returncode == 0
    assert "a rank crashed" in run_alone(fabdiff, program, plain).stderr


@pytest.mark.alone
def test_a_loss_that_no_variable_touches_gets_no_workaround_but_its_commit(
    fabdiff, history, out, tmp_path
):
    history.commit()
    culprit = history.commit(delay_ns=20_000)
    last = history.commit()
    history.commit(delay_ns=0)
    names = ["before-the-delay", "after-the-delay"]
    for name, commit in zip(names, (history.first, last), strict=True):
        fabdiff.version(name, f"git:{history.path}@{commit}", "--build", BUILD)
    flags = ("--provider=shm", "--workload=pingpong", "--gate=latency_p50_us", "--margin=100%")
    fabdiff("compare", *names, *flags, *QUICK, "--out", out, expect=1)
    finding = triaged(fabdiff, out, "--repo", history.path, "--build", BUILD)
    assert (finding["remedy"], finding["tried_all"]) == (None, True)
    assert {"FI_SHM_DISABLE_CMA=1", "FI_PROVIDER=tcp"} < set(finding["tried"])
    assert (finding["culprit"], finding["main_has_it"]) == (culprit, False)
    program = built(fabdiff, finding, tmp_path)
    before, after = (figure(run_alone(fabdiff, program, name), "time_us") for name in names)
    assert after > before + 20
    trials = sorted(out.rglob("trials.jsonl"), key=os.path.getmtime)
    assert triaged(fabdiff, out) == finding
    assert sorted(out.rglob("trials.jsonl"), key=os.path.getmtime) == trials


def test_nothing_that_a_strangers_run_names_is_loaded(fabdiff, tmp_path):
    def preload(header):
        for setup in header["versions"].values():
            setup["version"] |= {"source": "system", "env": {"LD_PRELOAD": "/nowhere.so"}}

    run = altered_example(tmp_path, preload, ROOT / "results/examples/2.4.0-vs-2.5.1")
    assert "Name your own with --versions" in fabdiff.refuses("triage", run)
    assert "--finding 99: the run has" in fabdiff.refuses("triage", run, "--finding=99")
    assert "--releases" in fabdiff.refuses("triage", run, "--releases=bogus")
    (run / "triage").symlink_to(tmp_path)
    assert "is a link" in fabdiff.refuses("triage", run)
