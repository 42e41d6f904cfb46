"""Versions built by the user's command, and versions that a config lists and locks."""

import json
import re
import shutil
import subprocess

import pytest

from support.history import BUILD
from support.running import BRIEF, Fabdiff, compile_c, fresh_home, with_own_build_trees


def test_a_commit_is_built_once_and_pruned_when_no_name_uses_it(history, tmp_path):
    home = with_own_build_trees(fresh_home(tmp_path / "home"))
    fabdiff, counter = Fabdiff(home, forks=True), tmp_path / "count"
    source = (f"git:{history.path}@main", "--build", f"echo built | tee -a {counter}; {BUILD}")
    for name in ("a", "b"):
        fabdiff("versions", "add", name, *source)
    assert counter.read_text() == "built\n"
    assert fabdiff.json("versions", "list")[0]["origin"] == history.first
    listed = fabdiff("builds", "list").stdout.splitlines()[1]
    assert re.match(rf"\d{{4}}-\d\d-\d\d \S+ +git:{history.path}@{history.first[:12]} ", listed)
    assert next(home.glob("builds/*/build.log")).read_text() == "built\n"
    fabdiff("versions", "remove", "a")
    assert "Deleted 0" in fabdiff("builds", "prune").stdout
    fabdiff("versions", "remove", "b")
    assert "Deleted 1" in fabdiff("builds", "prune").stdout


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_stands_in_for_the_compiler(fabdiff, history):
    source = (f"git:{history.path}@main", "--build", 'readlink "$(command -v cc)"; false')
    assert shutil.which("ccache") in fabdiff.refuses("versions", "add", "x", *source)


def test_a_directory_and_a_tarball_are_built_in_a_copy(fabdiff, history, tmp_path):
    tarball = tmp_path / "sources.tar.gz"
    subprocess.run(
        ["tar", "-czf", tarball, "-C", history.path.parent, history.path.name], check=True
    )
    assert "Give --build" in fabdiff.refuses("versions", "add", "tarball", tarball)
    for name, source in (("tarball", tarball), ("directory", history.path)):
        assert (
            "1.22.0"
            in fabdiff("versions", "add", name, source, "--build", f"touch litter; {BUILD}").stdout
        )
    assert not (history.path / "litter").exists()


def test_a_colleague_gets_the_locked_commit_though_the_branch_has_moved(
    fabdiff, history, tmp_path, out
):
    config = tmp_path / "matrix.toml"
    config.write_text(f"""
        [versions]
        packaged = "conda:1.22.0"
        tip = {{ source = "git:{history.path.name}@main", build = "{BUILD}" }}
        tuned = {{ source = "tip", env = {{ FI_TCP_TX_SIZE = 100 }} }}
    """)
    fabdiff("versions", "lock", config)
    moved = history.commit()
    colleague = Fabdiff(fresh_home(tmp_path / "colleague"), forks=True)
    colleague.compare_briefly("--config", config, "--trials=1", *BRIEF, "--out", out)
    versions = json.loads((out / "run.json").read_text())["versions"]
    assert list(versions) == ["packaged", "tip", "tuned"]
    assert versions["tuned"]["version"]["origin"] == history.first
    assert versions["tuned"]["version"]["env"] == {"FI_TCP_TX_SIZE": "100"}
    assert moved in fabdiff("versions", "lock", config, "--update").stdout


def test_an_install_that_is_not_the_locked_one_is_refused(fabdiff, tmp_path):
    config = tmp_path / "matrix.toml"
    config.write_text('[versions.site]\nsource = "system"')
    fabdiff("versions", "lock", config)
    lock = json.loads(config.with_suffix(".lock").read_text())
    lock["versions"]["site"]["origin"] = "0" * 64
    config.with_suffix(".lock").write_text(json.dumps(lock))
    assert "--update" in fabdiff.refuses("compare", "site", "site", "--config", config)


def test_an_edited_source_tree_is_refused_until_its_new_state_has_a_name(fabdiff, history, plain):
    def compare(new, **options):
        return fabdiff("compare", "before", new, "--dry-run", **options).stderr

    fabdiff("versions", "add", "before", history.path, "--build", BUILD)
    fabdiff.compare_briefly("before", plain, "--trials=1", *BRIEF, cwd=history.path)
    assert compare(plain) == "", "the results that it left in the tree are no edit"
    (history.path / "src/getppids").write_text("MEDDLE_GETPPIDS=3")
    assert "has changed since it was built" in compare(plain, expect=2)
    fabdiff("versions", "add", "after", history.path, "--build", BUILD)
    assert "as it was when it was added" in compare("after")


def test_a_name_that_is_taken_is_refused_before_anything_is_built(
    fabdiff, history, plain, tmp_path
):
    source = (f"git:{history.path}@main", "--build", f"touch {tmp_path}/built; {BUILD}")
    assert "exists" in fabdiff.refuses("versions", "add", plain, *source)
    assert not (tmp_path / "built").exists()
    for _ in range(2):
        fabdiff("versions", "add", "added-twice", *source)


def test_plugins_in_lib_prov_are_loaded_and_pinned(fabdiff, history, tmp_path, out):
    prefix, mark = tmp_path / "intel", tmp_path / "loaded"
    build = ["env", f"PREFIX={prefix}", "JOBS=1", "sh", "build.sh"]
    subprocess.run(build, cwd=history.path, check=True)
    (prefix / "lib/prov").mkdir()
    plugin = compile_c("plugin", tmp_path, "-shared", "-fPIC").rename(
        prefix / "lib/prov/libx-fi.so"
    )
    fabdiff("versions", "add", "intel", prefix, f"--env=PLUGIN_MARK={mark}")
    fabdiff.compare_briefly("intel", "intel", "--trials=1", *BRIEF, "--out", out)
    assert mark.exists()
    with plugin.open("ab") as file:
        file.write(b"changed")
    assert "plug-ins" in fabdiff.refuses("compare", "intel", "intel")
    fabdiff("versions", "remove", "intel")
