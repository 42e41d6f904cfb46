"""`fabdiff versions`: finding and pinning a library, and making sure that the peers load it."""

import os
import shutil
from pathlib import Path

import pytest

from support.running import (
    BRIEF,
    CMAKE_UNOPTIMISED,
    SOURCES,
    Fabdiff,
    cmake_build,
    fresh_home,
    run_two_ranks,
    trials_in,
)

SYSTEM_LIBRARY = next(Path("/usr/lib").glob("*/libfabric.so.1"))


def make_prefix(prefix, library_dir, headers=True):
    (prefix / library_dir).mkdir(parents=True)
    shutil.copy(SYSTEM_LIBRARY, prefix / library_dir)
    if headers:
        shutil.copytree("/usr/include/rdma", prefix / "include/rdma")
    return prefix


def listed(fabdiff, name):
    return next(v for v in fabdiff.json("versions", "list") if v["name"] == name)


@pytest.mark.full
def test_five_releases_run_in_one_matrix(fabdiff, out):
    names = [fabdiff.version(name) for name in SOURCES]
    flags = ("--workload=stream,pingpong", "--wait=spin,epoll", "--trials=1", *BRIEF)
    result = fabdiff.brief_result(*names, *flags, "--out", out)
    assert len(result["cells"]) == 4 * 4
    assert all(cell["metrics"]["syscalls_per_msg"]["new"] > 0 for cell in result["cells"])
    mapped = {trial["side"]: trial["server"]["library"]["release"] for trial in trials_in(out)}
    assert mapped == {name: listed(fabdiff, name)["release"] for name in names}
    assert all(mapped[name] == name for name in names if name != "system")
    assert any("2.6.0 has no headers" in note for note in result["notes"])


@pytest.mark.parametrize("library_dir", ["lib64", "lib/x86_64-linux-gnu", "src/.libs"])
def test_a_prefix_or_built_tree_is_found(fabdiff, tmp_path, library_dir):
    prefix = make_prefix(tmp_path / "my prefix", library_dir)
    name = fabdiff.version(f"in-{Path(library_dir).name}", prefix)
    found = listed(fabdiff, name)
    assert found["library"] == str(prefix / library_dir / "libfabric.so.1")
    assert found["borrowed_headers"] is None


def test_a_library_that_calls_itself_libfabric_so_2_runs(fabdiff, plain, tmp_path, out):
    library = make_prefix(tmp_path / "renamed", "lib") / "lib/libfabric.so.1"
    library.write_bytes(library.read_bytes().replace(b"libfabric.so.1\0", b"libfabric.so.2\0"))
    renamed = fabdiff.version("renamed", tmp_path / "renamed")
    fabdiff.brief_result(plain, renamed, *BRIEF, "--trials=1", "--out", out)
    own = [trial for trial in trials_in(out) if trial["side"] == renamed]
    assert {(t["status"], t["client"]["library"]["libfabric"]) for t in own} == {
        ("ok", str(library))
    }


def test_a_library_that_changed_is_refused_and_can_be_pinned_again(fabdiff, tmp_path, out):
    prefix = make_prefix(tmp_path / "prefix", "lib", headers=False)
    assert "no headers" in fabdiff("versions", "add", "changing", prefix).stdout
    with (prefix / "lib/libfabric.so.1").open("ab") as library:
        library.write(b"\0")
    assert "has changed" in fabdiff.refuses("compare", "changing", "changing", "--out", out)
    assert "exists" in fabdiff.refuses("versions", "add", "changing", prefix)
    fabdiff("versions", "remove", "changing")
    assert "is unknown" in fabdiff.refuses("versions", "remove", "changing")
    assert prefix.exists()


def test_a_derived_version_inherits_variables_and_shares_the_build(fabdiff, plain, tmp_path):
    parent = fabdiff.version("parent", plain, FI_A="1", FI_B="1")
    child = fabdiff.version("child", parent, FI_B="2")
    assert listed(fabdiff, child)["env"] == {"FI_A": "1", "FI_B": "2"}
    # Only a build would run ldd.
    (tmp_path / "ldd").symlink_to("/bin/false")
    fabdiff(
        "versions", "add", "grandchild", child, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    )


def test_only_the_versions_own_variables_reach_the_peers(fabdiff, plain, out):
    tuned = fabdiff.version("tuned", plain, FI_TCP_TX_SIZE="100", FI_NOTE="$(id) `x` 'y\"")
    flags = ("--trials=1", "--counting=off", *BRIEF, "--out", out)
    fabdiff.compare_briefly(plain, tuned, *flags, env={"FI_PROVIDER": "udp"})
    peers = {trial["side"]: trial["client"] for trial in trials_in(out)}
    for peer in peers.values():
        assert peer["env"].pop("FI_PROVIDER_PATH").startswith(str(fabdiff.home))
    assert peers[plain]["env"] == {}
    assert peers[tuned]["env"] == {"FI_TCP_TX_SIZE": "100", "FI_NOTE": "$(id) `x` 'y\""}


def test_a_peer_that_maps_the_wrong_library_fails(fabdiff, plain, out):
    impostor = fabdiff.version("impostor", fabdiff.version("1.15.2"), LD_PRELOAD=SYSTEM_LIBRARY)
    cell = fabdiff.json("compare", plain, impostor, *BRIEF, "--out", out, expect=3)["cells"][0]
    assert cell["verdict"] == "failed"
    assert "instead of" in cell["reason"]


def test_a_missing_preload_is_an_error_rather_than_ignored(fabdiff, plain, out):
    broken = fabdiff.version("no-preload", plain, LD_PRELOAD="/nowhere/lib.so")
    assert "/nowhere/lib.so" in fabdiff.refuses("compare", plain, broken, "--out", out)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x", "/tmp"], "has no libfabric.so.1"),
        (["x", "sytsem"], "not a directory or a known version"),
        (["x", "conda:latest"], "conda:1.22.0"),
        (["x", "conda:0.1.2"], "cannot install libfabric 0.1.2"),
        (["x", "debian:no such"], "debian:bullseye"),
        (["../x", "system"], "cannot name a version"),
        (["<script>", "system"], "cannot name a version"),
        (["x", "system", "--env", "FI_X"], "NAME=VALUE"),
        (["x", "system", "--api", "1.3"], "Use 1.4 to"),
    ],
)
def test_a_bad_version_is_refused_with_the_fix(fabdiff, arguments, words):
    assert words in fabdiff.refuses("versions", "add", *arguments)
    assert "x" not in [version["name"] for version in fabdiff.json("versions", "list")]


def test_no_compiler_is_named_as_the_cause(tmp_path):
    message = Fabdiff(tmp_path).refuses("versions", "add", "s", "system", env={"CC": "no-such-cc"})
    assert "no C compiler" in message
    assert "Install gcc" in message


@pytest.mark.full
def test_plain_cmake_builds_the_benchmark_against_a_prefix(fabdiff):
    prefix = Path(listed(fabdiff, fabdiff.version("1.15.2"))["library"]).parents[1]
    flags = (f"-DLIBFABRIC_ROOT={prefix.resolve()}", "-DFABDIFF_WERROR=ON", CMAKE_UNOPTIMISED)
    bench = cmake_build("1.15.2", *flags)
    client, _ = run_two_ranks(bench)
    assert (client.record["status"], client.record["library"]["release"]) == ("ok", "1.15.2")


def test_a_source_is_not_taken_for_mixed_ranks_where_a_version_has_its_schemes_name(tmp_path):
    fabdiff = Fabdiff(fresh_home(tmp_path / "home"), forks=True)
    for name in ("conda", "other"):
        fabdiff.version(name, "conda:1.22.0")
    flags = ("--trials=1", "--counting=off", *BRIEF)
    result = fabdiff.brief_result("conda:1.22.0", "conda:other", *flags)
    assert list(result["versions"]) == ["conda-1.22.0", "conda:other"]
