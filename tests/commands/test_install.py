"""fabdiff as installed by pip, away from the checkout, and for a user who is not root."""

import os
import pwd
import shutil
import subprocess
import sys

import pytest

from support.running import BRIEF, ROOT, UNOPTIMISED, Fabdiff, trials_in

pytestmark = [pytest.mark.charts, pytest.mark.heavy]


def run(*argv):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def venv(public_dir):
    run(sys.executable, "-m", "build", "--outdir", public_dir / "dist", ROOT)
    run(sys.executable, "-m", "venv", public_dir / "venv")
    run(public_dir / "venv/bin/pip", "install", "--no-compile", *public_dir.glob("dist/*.whl"))
    return public_dir / "venv"


def compare_with_bundled_files(fabdiff):
    fabdiff.env |= UNOPTIMISED
    system = fabdiff.version("system")
    flags = ("--config=quick", "--workload=paced", "--trials=1", *BRIEF, "--out=run")
    result = fabdiff.brief_result(system, system, *flags)
    assert [cell["metrics"]["latency_p50_us"]["pairs"] for cell in result["cells"]] == [1, 1]
    assert list(fabdiff.home.glob("run/charts/*.png"))


def test_a_wheel_runs_a_comparison(venv, tmp_path):
    compare_with_bundled_files(Fabdiff(tmp_path, [venv / "bin/fabdiff"]))


@pytest.mark.parametrize("user", [pytest.param("root", marks=pytest.mark.full), "nobody"])
def test_planted_syscalls_are_counted_by_name(venv, public_dir, meddle, user):
    if os.geteuid() != 0:
        pytest.skip("running as both root and another user needs root")
    account, home = pwd.getpwnam(user), public_dir / user
    home.mkdir()
    os.chown(home, account.pw_uid, account.pw_gid)
    fabdiff = Fabdiff(
        home, [venv / "bin/fabdiff"], user=user, group=account.pw_gid, extra_groups=[]
    )
    fabdiff.env |= UNOPTIMISED
    base, meddle = fabdiff.version("system"), shutil.copy(meddle, home)
    new = fabdiff.version("more", base, LD_PRELOAD=meddle, MEDDLE_GETPPIDS=3, MEDDLE_WRITES=5)
    flags = ("--workload=pingpong", "--gate=syscalls_per_msg", "--duration=50ms", "--out=run")
    (cell,) = fabdiff.json("compare", base, new, *flags, expect=1)["cells"]
    added = {name: calls["new"] - calls["base"] for name, calls in cell["syscalls"].items()}
    assert added["getppid"] == pytest.approx(3, rel=0.03)
    assert added["write"] == pytest.approx(5, rel=0.03)
    meter = next(t for t in trials_in(home / "run") if t["kind"] == "counting")["client"]["meters"][
        "syscalls"
    ]
    if user == "nobody":
        assert meter["method"] == "libc"
        assert "futex" in meter["blind_spots"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
@pytest.mark.full
def test_a_git_url_runs_a_comparison(venv, tmp_path):
    run(
        venv / "bin/pip",
        "install",
        "--no-deps",
        "--target",
        tmp_path / "site",
        f"git+file://{ROOT}",
    )
    fabdiff = Fabdiff(tmp_path, [venv / "bin/python", "-m", "fabdiff"])
    fabdiff.env["PYTHONPATH"] = str(tmp_path / "site")
    compare_with_bundled_files(fabdiff)
