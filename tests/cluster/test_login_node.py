"""Versions that need a library which only the compute nodes have."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.running import BRIEF, C_FIXTURES, Fabdiff, compile_c, fresh_home

HERE, ELSEWHERE = "librdmacm.so.1", "libonnodes.so1"
ONCE = ("--trials=1", "--counting=off", *BRIEF)


@pytest.fixture
def login(tmp_path):
    return Fabdiff(fresh_home(tmp_path / "home"), forks=True)


@pytest.fixture
def original(fabdiff, plain):
    return next(v for v in fabdiff.json("versions", "list") if v["name"] == plain)


@pytest.fixture
def on_nodes(tmp_path, original):
    """A directory with the library that the login node lacks."""
    (directory := tmp_path / "on-nodes").mkdir()
    (directory / ELSEWHERE).symlink_to(Path(original["library"]).with_name(HERE))
    return directory


@pytest.fixture
def library(tmp_path, original):
    """A real libfabric in a prefix, with one of its dependencies renamed."""
    shutil.copytree(Path(original["include_dir"], "rdma"), tmp_path / "prefix/include/rdma")
    (library := tmp_path / "prefix/lib/libfabric.so.1").parent.mkdir()
    content = Path(original["library"]).read_bytes()
    library.write_bytes(content.replace(HERE.encode(), ELSEWHERE.encode()))
    for path in Path(original["library"]).parent.glob("lib*.so.*"):
        if not path.name.startswith("libfabric"):
            (library.parent / path.name).symlink_to(path)
    return library


def test_the_nodes_decide_whether_such_a_version_loads(login, library, on_nodes):
    prefix = library.parents[1]
    added = login("versions", "add", "site", prefix)
    assert "site: libfabric 1.22.0," in added.stdout
    assert f"needs {ELSEWHERE}, which this machine lacks" in added.stderr
    refusal = login.refuses("compare", prefix, prefix, *ONCE)
    assert "does not load on" in refusal
    assert f"{ELSEWHERE}: cannot open shared object file" in refusal
    # Only the ranks get a version's variables, so these stand in for the nodes' own libraries.
    login.version("there", "site", LD_LIBRARY_PATH=on_nodes)
    (cell,) = login.brief_result("there", "there", *ONCE)["cells"]
    assert cell["metrics"]["msgs_per_s"]["new"] > 0


def test_a_library_that_turns_up_later_is_gathered(login, library, on_nodes):
    login("versions", "add", "site", library.parents[1])
    shutil.copy(on_nodes / ELSEWHERE, library.parent)
    assert login("versions", "add", "site", library.parents[1]).stderr == ""
    login("exec", "site", "--", "true")


def test_without_a_release_in_the_library_the_files_beside_it_tell(login, library):
    prefix = library.parents[1]
    library.write_bytes(library.read_bytes().replace(b"\x001.22.0\0", b"\0------\0"))
    (package := prefix / "lib/pkgconfig/libfabric.pc").parent.mkdir()
    package.write_text("Name: libfabric\nVersion: 1.22.0amzn1\n")
    assert "libfabric 1.22.0amzn1," in login("versions", "add", "a", prefix).stdout
    package.unlink()
    assert "1.22, is taken from its headers" in login("versions", "add", "b", prefix).stderr
    shutil.rmtree(prefix / "include")
    assert "does not load on this machine" in login.refuses("versions", "add", "c", prefix)


def needing_an_absent_library(directory):
    absent = compile_c("plugin", directory, "-shared", "-fPIC", "-Wl,-soname,libabsent.so.1")
    made, source = directory / "made.so", C_FIXTURES / "plugin.c"
    flags = ("-shared", "-fPIC", "-Wl,--no-as-needed", absent)
    subprocess.run(["cc", source, *flags, "-o", made], check=True)
    return made


def test_a_plugin_with_such_a_need_is_pinned_with_a_warning(login, library, original, tmp_path):
    shutil.copy(original["library"], library)
    needing_an_absent_library(tmp_path).rename(library.with_name("libvendor-fi.so"))
    added = login("versions", "add", "site", library.parents[1])
    assert "pinned too: libvendor-fi.so" in added.stdout
    assert "libvendor-fi.so needs libabsent.so.1, which this machine lacks" in added.stderr


def test_what_is_no_libfabric_for_this_machine_is_still_refused(login, library, tmp_path):
    real, for_sparc = library.read_bytes(), b"\x2b\0"
    for content, words in (
        (needing_an_absent_library(tmp_path).read_bytes(), "is not libfabric"),
        (b"libfabric 1.22.0\n", "does not load on this machine"),
        (real[:18] + for_sparc + real[20:], "does not load on this machine"),
    ):
        library.write_bytes(content)
        assert words in login.refuses("versions", "add", "x", library.parents[1])
    assert login.json("versions", "list") == []
