"""A directory of sources as a version, with no name given to it."""

import json
import os
import subprocess

import pytest

from fabdiff.report.reproduction import repetition
from fabdiff.store.directory import read_header
from support.history import BUILD
from support.running import BRIEF


@pytest.fixture
def dry_run(fabdiff, history, tmp_path):
    """Compare HEAD with the working tree. Give the output, and what each build so far has seen."""
    log = tmp_path / "builds"
    build = f'echo "$(cat src/*) $(cat litter 2>/dev/null)" >>{log}; echo kept >litter; {BUILD}'

    def run(*flags, **options):
        arguments = ("compare", "git:.@HEAD", ".", "--build", build, "--dry-run", *flags)
        done = fabdiff(*arguments, cwd=history.path, **options)
        return done.stdout + done.stderr, [line.split() for line in log.read_text().splitlines()]

    return run


def test_builds_share_a_tree_and_an_edit_is_seen_though_its_size_and_time_are_the_old(
    history, dry_run
):
    history.commit(getppids=3)
    assert dry_run("--provider=tcp")[1] == [["MEDDLE_GETPPIDS=3"]]
    before = (edited := history.path / "src/getppids").stat()
    edited.write_text("MEDDLE_GETPPIDS=4\n")
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert dry_run()[1][1:] == [["MEDDLE_GETPPIDS=4", "kept"]]
    edited.rename(edited.with_name("untracked"))
    assert len(dry_run()[1]) == len(dry_run()[1]) == 3
    assert not (history.path / "litter").exists()


def test_a_change_of_flags_in_a_makefile_recompiles_the_kept_tree(fabdiff, history):
    (history.path / "Makefile.am").write_text("AM_CFLAGS = -O0")
    stale = history.path.with_name("stale")
    make = f"[ ! -e object ] || [ meddle.c -nt object ] || touch {stale}; touch -r meddle.c object"
    flags = ("git:.@HEAD", ".", "--build", f"{make}; {BUILD}", "--provider=tcp", "--dry-run")
    fabdiff("compare", *flags, cwd=history.path)
    assert not stale.exists()


def touch_in(history, *providers):
    for provider in providers:
        (history.path / "prov" / provider).mkdir(parents=True)
        (history.path / "prov" / provider / "ep.c").touch()


def test_a_timed_run_measures_only_the_providers_that_the_diff_touches(history, dry_run):
    assert "the versions have the same sources" in dry_run("--exact", expect=2)[0]
    assert "the versions have the same sources" in dry_run(expect=2)[0]
    touch_in(history, "rxd")
    listed = dry_run()[0]
    assert "what the diff touches: udp;ofi_rxd." in listed
    assert "inject=on" in listed
    (history.path / "prov/rxd").rename(history.path / "prov/efa")
    assert "Name a --provider" in dry_run(expect=2)[0]
    assert "ofi_rxd" not in dry_run("--provider=shm")[0]


def test_two_commits_are_checked_by_their_diff_and_never_in_part(fabdiff, history):
    def check(older, **options):
        flags = (f"git:.@{older}", "git:.@HEAD", "--build", BUILD, "--dry-run")
        done = fabdiff("compare", *flags, cwd=history.path, **options)
        return done.stdout + done.stderr

    touch_in(history, "efa")
    history.commit()
    touch_in(history, "shm")
    history.commit()
    assert "pingpong, shm" in check("HEAD~1")
    refusal = check("HEAD~2", expect=2)
    assert "touches prov/efa" in refusal
    assert "To check only the rest, give --provider 'shm'" in refusal


def test_a_touched_provider_that_the_build_lacks_leaves_the_patch_unchecked(fabdiff, history, out):
    touch_in(history, "shm", "tcp")
    flags = ("--workload=pingpong", "--gate=connect_us", "--margin=1000%", "--trials=8", *BRIEF)
    only_tcp = {"env": {"FI_PROVIDER": "tcp"}, "cwd": history.path}
    command = ("compare", "git:.@HEAD", ".", "--build", BUILD, "--keep-env=FI_PROVIDER")
    done = fabdiff(*command, *flags, "--counting=off", "--out", out, expect=4, **only_tcp)
    assert "pingpong, shm, spin, 64 B, endpoint=rdm: not measured" in done.stdout
    header = read_header(out)
    labels, tcp = [side.label for side in header.sides], header.matrix()[-1]
    assert "--provider=tcp" in repetition(header, labels, tcp.id, None), "it repeats one cell"


def test_a_patch_that_changes_its_own_build_script_is_refused(history, dry_run):
    script = history.path / "build.sh"
    script.write_text(script.read_text().replace("-O2", "-O0"))
    output, builds = dry_run("--provider=tcp", expect=2)
    assert "each ran its own build.sh" in output
    assert builds == [[], []], "what the other script left in the tree is gone"


def test_a_build_script_that_only_the_users_directory_has_gets_a_hint(fabdiff, history):
    flags = ("git:.@HEAD", ".", "--build", "../build.sh")
    assert "by its full path" in fabdiff.refuses("compare", *flags, cwd=history.path)


def test_an_edit_that_does_not_compile_is_refused_with_the_compilers_error(history, dry_run):
    with (history.path / "meddle.c").open("a") as source:
        source.write("int broken(void) { return oops; }\n")
    output, builds = dry_run(expect=2)
    assert "oops" in output
    assert len(builds) == 2, "a slip in an edit costs no clean build"


def test_a_tree_that_was_built_in_place_is_refused_once_a_source_is_newer(
    fabdiff, history, plain, tmp_path
):
    build = ["env", f"PREFIX={tmp_path}/prefix", "JOBS=1", *BUILD.split()]
    subprocess.run(build, cwd=history.path, check=True)
    (tmp_path / "prefix/lib").rename(history.path / "src/.libs")
    (tmp_path / "prefix/include").rename(history.path / "include")
    (source := history.path / "src/fabric.c").touch()
    built = (history.path / "src/.libs/libfabric.so.1").stat().st_mtime
    for path in (source, *history.path.glob("include/**/*.h")):
        os.utime(path, (built - 1, built - 1))
    fabdiff("compare", plain, history.path, "--dry-run")
    os.utime(source, (built + 1, built + 1))
    assert "fabric.c is newer than the library" in fabdiff.refuses("compare", plain, history.path)


def test_a_commit_and_the_working_tree_make_a_mixed_pair(fabdiff, history, out):
    history.commit(getppids=0)
    (history.path / "src/getppids").write_text("MEDDLE_GETPPIDS=4\n")
    sides = ("git:.@HEAD", "git:.@HEAD:.", "--build", BUILD, "--workload=pingpong")
    fabdiff(
        "compare",
        *sides,
        "--provider=tcp",
        *BRIEF,
        "--out",
        out,
        cwd=history.path,
        expect=(0, 1, 4),
    )
    header = read_header(out)
    client, server = (setup.version for setup in header.setups_of(header.sides[1]))
    assert (client.dirty, server.dirty, header.sides[1].label) == (
        False,
        True,
        "git-HEAD:working-tree",
    )
    (cell,) = json.loads(fabdiff("report", out, "--format=json").stdout)["cells"]
    assert cell["syscalls"]["getppid"]["new"] > cell["syscalls"]["getppid"]["base"] == 0
    again = repetition(header, [side.label for side in header.sides], cell["id"], None)
    assert again[3] == f"{client.source}:{server.source}"
