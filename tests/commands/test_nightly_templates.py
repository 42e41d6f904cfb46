"""The shell commands of the nightly templates, on a night that is undecided or never starts."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest

from support.running import ROOT

TEMPLATES = ROOT / "ci/templates"


@pytest.fixture
def latest(tmp_path):
    (last_night := tmp_path / "nights/reports/2026-01-01").mkdir(parents=True)
    (last_night / "night.md").write_text("last night's")
    (latest := last_night.with_name("latest")).symlink_to(last_night.name)
    return latest


@pytest.fixture
def run(tmp_path):
    env = os.environ | {
        "NIGHTS": str(tmp_path / "nights"),
        "LIBFABRIC": str(tmp_path / "no clone"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "CI_JOB_ID": "2",
    }

    def run(*argv, **variables):
        return subprocess.run(
            argv, cwd=tmp_path, env=env | variables, capture_output=True
        ).returncode

    return run


def commands_after(key, text):
    """Give the shell commands under each such key of a workflow."""
    found = re.findall(rf"^( +){key}:(.*\n(?:\1 .*\n)*)", text, re.MULTILINE)
    return [textwrap.dedent(re.sub(r"(?m)^ *(- \||\||- )", "", block)) for _, block in found]


def test_github_forgets_last_night_before_any_step_that_can_fail(run, latest, tmp_path):
    text = (TEMPLATES / "github.yml").read_text()
    forget, compare, summarise = commands_after("run", text)
    assert text.index("id: forget") < text.index("uses:")
    assert text.count("if:") == text.count("steps.forget.outcome == 'success'") == 2
    assert [run("bash", "-ec", step) == 0 for step in (forget, compare, summarise)] == [
        True,
        False,
        True,
    ]
    assert (tmp_path / "summary").read_text() == "The night did not start.\n"


def test_gitlab_publishes_the_latest_reports_only_if_they_are_this_jobs(run, latest, tmp_path):
    text = (TEMPLATES / "gitlab.yml").read_text()
    before, script, after = (
        commands_after(key, text)[0] for key in ("before_script", "script", "after_script")
    )
    assert "paths: [reports-$CI_JOB_ID]" in text
    run("bash", "-ec", after, CI_JOB_ID="1")
    assert (tmp_path / "reports-1/night.md").exists()
    assert run("bash", "-ec", before + script) != 0
    run("bash", "-ec", after)
    assert not (tmp_path / "reports-2").exists()


def test_the_batch_job_needs_no_fabdiff_on_path_and_forgets_last_night(run, latest, tmp_path):
    (fabdiff := tmp_path / "fabdiff-env/bin/fabdiff").parent.mkdir(parents=True)
    fabdiff.write_text("#!/bin/sh\nexit 42\n")
    fabdiff.chmod(0o755)
    script = TEMPLATES / "nightly.sbatch"
    assert run("bash", script, HOME=str(tmp_path), PATH="/usr/bin:/bin") == 42
    assert not latest.is_symlink()
    assert run("bash", script, FABDIFF=str(fabdiff)) == 42


@pytest.mark.parametrize(("code", "shown"), [(0, 0), (1, 1), (3, 3), (4, 0)])
def test_an_undecided_night_is_a_warning_and_no_other_is(tmp_path, code, shown):
    for name, status in (("fabdiff", code), ("git", 0)):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {name} ran on node7\nexit {status}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": str(tmp_path), "NIGHTS": str(tmp_path)}
    github = commands_after("run", (TEMPLATES / "github.yml").read_text())[1]
    for script in (github, (TEMPLATES / "nightly.sbatch").read_text()):
        done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
        assert (done.returncode, "warning" in done.stdout + done.stderr) == (shown, code == 4)
        assert script != github or "fabdiff ran on node7" not in done.stdout + done.stderr
    assert "allow_failure:\n    exit_codes: [4]" in (TEMPLATES / "gitlab.yml").read_text()


@pytest.mark.parametrize("words", [["--dir", "nights"], ["--dir=nights"]])
def test_ci_nightly_forgets_last_night_even_if_it_cannot_set_up(run, latest, tmp_path, words):
    (tmp_path / "ci").mkdir()
    nightly = shutil.copy(ROOT / "ci/nightly", tmp_path / "ci")
    (tmp_path / "ci/setup").symlink_to("/bin/false")
    run(nightly, *words, "--help", PATH="/usr/bin:/bin")
    assert latest.exists()
    assert run(nightly, *words, PATH="/usr/bin:/bin") == 3
    assert not latest.is_symlink()
