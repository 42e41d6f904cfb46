"""A build follows its scripts, compiler and variables, and the sides of a run are built alike."""

import json
import os
import shlex
import shutil

import pytest

from fabdiff.versions import recipe
from support.running import BRIEF

QUICK = ("--provider=tcp", "--gate=connect_us", "--margin=1000%", "--counting=off", *BRIEF)


class Script:
    """A build script outside the repository, which logs each build and what it found."""

    def __init__(self, history):
        self.path = history.path.with_name("my-build")
        self._log = history.path.with_name("seen")
        body = (history.path / "build.sh").read_text()
        seen = f"cat object >>{self._log} || echo clean >>{self._log}; echo kept >object"
        self.path.write_text(f"#!/bin/sh\n{seen}\n{body}")
        self.path.chmod(0o755)

    def edit(self):
        self.path.write_text(self.path.read_text().replace("-O2", "-O0"))

    def builds(self):
        """Say of each build since the last call whether its tree was clean or kept."""
        seen = self._log.read_text().split()
        self._log.write_text("")
        return seen


@pytest.fixture
def script(history):
    return Script(history)


def built_with(run):
    versions = json.loads((run / "run.json").read_text())["versions"].values()
    return [setup["version"]["built_with"] for setup in versions]


def test_a_changed_script_compiler_or_flag_rebuilds_both_sides_from_clean_sources(
    fabdiff, history, script, tmp_path
):
    def check(**env):
        flags = ("git:.@HEAD", ".", "--build", script.path, "--provider=tcp", "--dry-run")
        fabdiff("compare", *flags, cwd=history.path, env=env)
        return script.builds()

    (history.path / "src/base").write_text("MEDDLE_WRITES=0")
    assert (check(), check()) == (["clean", "kept"], [])
    script.edit()
    assert check() == ["clean", "kept"]
    assert check(CFLAGS="-O3") == ["clean", "kept"]
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gcc").symlink_to(shutil.which("true"))
    assert check(CFLAGS="-O3", PATH=f"{tmp_path}/bin:{os.environ['PATH']}") == ["clean", "kept"]


@pytest.mark.parametrize(
    ("command", "script", "is_followed"),
    [
        ("sh '{d}/flags' -j4", "", True),
        ("my-build", ". {d}/flags", True),
        ("sh -c 'cd . && ~/my-build'", 'source "$(dirname "$0")/flags"', True),
        ("$HOME/my-build", 'here=$(cd "$(dirname "$0")" && pwd)\nmake -f $here/flags', True),
        ("my-build --with={d}/flags", "# it's a comment", True),
        ("my-build", "cat <<END\nit's\nEND\npatch -p1 <${{FLAGS:-{d}/flags}}", True),
        ("my-build", "cat <<END\nit's\nEND\n. {d}/flags\necho 'done'", True),
        ("my-build | tee -a {d}/flags", "", False),
        ("my-build", 'LOG={d}/flags\nmake >"$LOG" 2>&1 || cat "$LOG"', False),
        ("my-build", "cp config.h {d}/flags", False),
    ],
)
def test_a_build_depends_on_the_files_that_it_reads_and_not_on_those_that_it_writes(
    tmp_path, monkeypatch, command, script, is_followed
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "my-build").write_text(f"#!/bin/sh\n{script.format(d=tmp_path)}\n")
    (tmp_path / "my-build").chmod(0o755)
    (tmp_path / "flags").write_text("-O2")
    before = recipe.of_command(command.format(d=tmp_path))
    (tmp_path / "flags").write_text("-O0")
    assert (recipe.of_command(before.command).key != before.key) == is_followed


def test_a_script_that_changes_during_a_bisect_stops_it(fabdiff, history, script, out):
    history.commit()
    script.path.write_text(f"{script.path.read_text()}sed -i s/-O2/-O0/ {script.path}\n")
    flags = (*history.flags(), "--build", script.path, *QUICK, "--out", out)
    assert "my-build changed while fabdiff was building" in fabdiff.refuses("bisect", *flags)


@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "stored by 0.1.0"])
def test_named_versions_that_were_built_differently_are_refused_until_added_again(
    fabdiff, history, script, is_recorded
):
    def add(name, command=script.path):
        fabdiff("versions", "add", name, f"git:{history.path}@main", "--build", command)

    early, late, other = (f"{name}-{is_recorded}" for name in ("early", "late", "other"))
    add(early)
    if not is_recorded:
        stored = json.loads((file := fabdiff.home / f"versions/{early}.json").read_text())
        stored.pop("built_with", None)
        file.write_text(json.dumps(stored))
    script.edit()
    add(late)
    refusal = fabdiff.refuses("compare", early, late, "--dry-run")
    assert "were not built alike" in refusal
    assert "not built alike" in fabdiff.refuses("bisect", f"--versions={early},{late}", *QUICK)
    add(other, f"{script.path} on purpose")
    fabdiff("compare", early, other, "--dry-run")
    (fix,) = (shlex.split(line) for line in refusal.splitlines() if line.startswith("  fabdiff"))
    assert "built again" in fabdiff(*fix[1:]).stdout
    fabdiff("compare", early, late, "--dry-run")


def test_a_run_is_not_resumed_with_other_builds(fabdiff, history, script, out):
    history.commit()
    sides = (f"git:{history.path}@main~1", f"git:{history.path}@main", "--build", script.path)
    command = ("compare", *sides, *QUICK, "--trials=1", "--out", out, "--resume")
    fabdiff(*command, expect=(0, 4))
    script.edit()
    assert "a script or file that the command names has changed" in fabdiff.refuses(*command)
    header = json.loads((out / "run.json").read_text())
    for setup in header["versions"].values():
        del setup["version"]["built_with"]
    (out / "run.json").write_text(json.dumps(header))
    fabdiff(*command, "--trials=2", expect=(0, 4))
    assert built_with(out) == [None, None], "a run of 0.1.0 goes on with its own builds"


def test_a_resumed_bisect_measures_again_what_another_script_built(fabdiff, history, script, out):
    history.commit()
    flags = (*history.flags(), "--build", script.path, *QUICK, "--trials=4", "--out", out)
    fabdiff("bisect", *flags, expect=4)
    script.edit()
    fabdiff("bisect", *flags, "--resume", expect=4)
    assert script.builds() == ["clean", "kept"] * 2
    (before,), (after,) = out.glob("earlier-builds/*"), out.glob("ends-*")
    assert built_with(before)[0] != built_with(after)[0] == built_with(after)[1]


def test_a_night_rebuilds_the_baseline_and_last_nights_library(fabdiff, history, script, out):
    def night(**faults):
        history.commit(**faults)
        sources = ("--baseline", f"git:{history.path}@{history.first}", "--build", script.path)
        flags = (*sources, "--tonight", f"git:{history.path}@main", *QUICK, "--trials=1")
        return fabdiff.json("nightly", "--dir", out, *flags, expect=(0, 4))

    first = night(getppids=1)["night"]
    script.edit()
    second = night(getppids=2)
    assert any("baseline is now built again" in note for note in second["notes"])
    runs = [out / folder / second["night"] for folder in ("runs", "against-previous")]
    ways = [way for run in runs for way in built_with(run)]
    assert ways == [ways[0]] * 4
    assert ways[0] != built_with(out / "runs" / first)[0]
