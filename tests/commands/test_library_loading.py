"""A program or a libfabric that has its own way to find libraries or functions."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.programs import ONCE, daq, pingpong
from support.running import BRIEF, C_FIXTURES, altered_example, compile_c, trials_in

PROPER = "--parameter=loop=proper"


def on_this_system(name):
    path = subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
    return Path(path).resolve()


def rpath(directory):
    return f"-Wl,--disable-new-dtags,-rpath,{directory}"


def record_of(fabdiff, name):
    return next(one for one in fabdiff.json("versions", "list") if one["name"] == name)


def usage_of(fabdiff, version, flags, out):
    result = fabdiff.brief_result(version, version, *flags, PROPER, "--trials=1", "--out", out)
    usage = result["programs"][0]["usage"]
    return usage["api"], usage["caps"], usage["operations"]


@pytest.fixture(scope="module")
def by_handle(tmp_path_factory):
    return compile_c("daq", tmp_path_factory.mktemp("by_handle"), C_FIXTURES / "by_handle.c")


def test_a_program_that_takes_functions_by_dlvsym_is_measured(fabdiff, plain, by_handle, out):
    assert usage_of(fabdiff, plain, daq(by_handle, "tcp"), out) == ("1.5", "FI_MSG", {"send": 300})


def test_a_handle_of_another_libfabric_fails_though_the_version_is_loaded_too(
    fabdiff, plain, by_handle, out
):
    other = on_this_system("libfabric.so.1")
    server, client, _ = daq(by_handle, "tcp")
    flags = (server, client.replace("=", f"=OFI_LIBRARY={other} ", 1), PROPER, *ONCE)
    (cell,) = fabdiff.json("compare", plain, plain, *flags, "--out", out, expect=3)["cells"]
    assert (cell["failure"], f"loaded {other}," in cell["reason"]) == ("wrong_library", True)


def test_a_program_with_a_foreign_plugin_fails(fabdiff, plain, tmp_path, out):
    plugin = compile_c("plugin", tmp_path, "-shared", "-fPIC").rename(tmp_path / "libtcp-fi.so")
    flags = (*pingpong(before=f"LD_PRELOAD=$LD_PRELOAD:{plugin} "), *ONCE, "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags, expect=3)["cells"]
    assert (cell["failure"], str(plugin) in cell["reason"]) == ("wrong_library", True)


@pytest.mark.parametrize("names", [["libefa.so.1"], ["libefa.so.1", "libfabric.so.1"]])
def test_a_program_runs_though_its_rpath_has_an_old_libefa(fabdiff, tmp_path, out, names):
    for name in names:
        (tmp_path / name).symlink_to(on_this_system(name))
    program, new = compile_c("daq", tmp_path, "-lfabric", rpath(tmp_path)), fabdiff.version("2.6.0")
    fabdiff.compare_briefly(new, new, *daq(program, "tcp"), PROPER, *ONCE, "--out", out)
    # daq exits with 2 once it has loaded and found no arguments.
    assert fabdiff("exec", new, "--", program, expect=2).stderr == ""


@pytest.fixture(scope="module")
def prefix(fabdiff, plain, tmp_path_factory):
    """A libfabric of a future ABI, whose RPATH names its own rdma-core as Spack's does."""
    # 1.15.2 starts quickly, and loads with the node's rdma-core.
    prefix, real = tmp_path_factory.mktemp("prefix"), record_of(fabdiff, fabdiff.version("1.15.2"))
    for folder in ("lib", "rdma-core"):
        (prefix / folder).mkdir()
    (prefix / "include").symlink_to(record_of(fabdiff, plain)["include_dir"])
    verbs = shutil.copy(on_this_system("libibverbs.so.1"), prefix / "rdma-core/libibverbs.so.1")
    (script := prefix / "abi.map").write_text("FABRIC_1.42 { fi_*; };")
    flags = (
        *("-shared", "-fPIC", C_FIXTURES / "meddle.c", f"-I{prefix}/include", '-DFAULTS=""'),
        f'-DREAL_LIBFABRIC="{real["library"]}"',
        f"-Wl,-soname,libfabric.so.1,--version-script={script},--no-as-needed",
        *(verbs, rpath(prefix / "rdma-core"), "-l:librdmacm.so.1", "-l:libefa.so.1"),
    )
    compile_c("wrapper", prefix, *flags).rename(prefix / "lib/libfabric.so.1")
    return prefix


@pytest.fixture(scope="module")
def future(fabdiff, prefix):
    return fabdiff.version("future", str(prefix))


def test_a_program_of_a_future_abi_is_followed_and_gets_the_nodes_rdma_core(
    fabdiff, future, prefix, tmp_path, out
):
    program = compile_c("daq", tmp_path, prefix / "lib/libfabric.so.1")
    server, client, rate = daq(program, "tcp")
    flags = (server, f"{client}; ldd {program} >{tmp_path}/loaded", rate)
    assert usage_of(fabdiff, future, flags, out) == ("1.5", "FI_MSG", {"send": 300})
    loaded = re.search(r"libibverbs\S* => (\S+)", (tmp_path / "loaded").read_text())[1]
    assert Path(loaded).resolve() == on_this_system("libibverbs.so.1")


def test_an_absolute_rpath_brings_its_rdma_core_only_on_request(fabdiff, future, prefix, out):
    own = fabdiff.version("future-with-its-own", future, "--own-rdma-core")
    fabdiff.compare_briefly(future, own, *ONCE, *BRIEF, "--out", out)
    assert {one["side"]: one["client"]["library"]["libibverbs"] for one in trials_in(out)} == {
        future: str(on_this_system("libibverbs.so.1")),
        own: str(prefix / "rdma-core/libibverbs.so.1"),
    }


def test_two_copies_of_one_release_of_rdma_core_get_a_note(fabdiff, tmp_path):
    def alter(header):
        for name, setup in header["versions"].items():
            setup["libibverbs"] = f"/opt/{name}/libibverbs.so.1.14"

    report = fabdiff("report", altered_example(tmp_path, alter), "--format=json").stdout
    assert any("copy of rdma-core differs" in note for note in json.loads(report)["notes"])
