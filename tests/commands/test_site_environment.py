"""What a site's environment may and may not bring into a trial."""

import json

import pytest

from support.running import BRIEF, compile_c, trials_in

ONCE = ("--trials=1", "--counting=off", *BRIEF)


@pytest.fixture
def plugin(tmp_path):
    """A plug-in under a name that libfabric looks for on the loader's path."""
    (tmp_path / "site").mkdir()
    return compile_c("plugin", tmp_path, "-shared", "-fPIC").rename(tmp_path / "site/libtcp-fi.so")


def test_a_plugin_on_the_loaders_path_is_never_loaded(fabdiff, plain, plugin, out, tmp_path):
    env = {"LD_LIBRARY_PATH": str(plugin.parent), "PLUGIN_MARK": str(tmp_path / "loaded")}
    fabdiff.compare_briefly(plain, plain, *ONCE, "--out", out, env=env)
    assert not (tmp_path / "loaded").exists()
    # Without fabdiff's guard, libfabric does take it.
    unguarded = fabdiff.version("unguarded", plain, FI_PROVIDER_PATH="")
    fabdiff.compare_briefly(plain, unguarded, *ONCE, "--out", tmp_path / "second", env=env)
    assert (tmp_path / "loaded").exists()


def test_a_foreign_plugin_that_gets_in_fails_the_trial(fabdiff, plain, plugin, out, tmp_path):
    foreign = fabdiff.version("foreign", plain, LD_PRELOAD=plugin)
    (cell,) = fabdiff.json("compare", plain, foreign, *ONCE, "--out", out, expect=3)["cells"]
    assert (cell["failure"], str(plugin) in cell["reason"]) == ("wrong_library", True)
    named = fabdiff.version("named", plain, LD_PRELOAD=plugin, FI_PROVIDER_PATH=plugin.parent)
    fabdiff.compare_briefly(plain, named, *ONCE, "--out", tmp_path / "second")


def test_dropped_variables_are_listed_once_and_the_others_are_recorded(fabdiff, plain, out):
    env = {"FI_CXI_RX_MATCH_MODE": "hybrid", "FI_VERBS_IFACE": "ib7", "UCX_TLS": "rc"}
    flags = ("--keep-env=fi_cxi_*", "--size=64,128", *ONCE, "--out", out)
    notes = fabdiff.brief_result(plain, plain, *flags, env=env)["notes"]
    (note,) = (note for note in notes if "FI_" in note)
    assert "did not inherit FI_VERBS_IFACE." in note
    assert "--keep-env FI_VERBS_IFACE" in note
    assert trials_in(out)[0]["server"]["env"].keys() == {"FI_CXI_RX_MATCH_MODE", "FI_PROVIDER_PATH"}
    setup = json.loads((out / "run.json").read_text())["versions"][plain]
    assert setup["inherited"] == {"FI_CXI_RX_MATCH_MODE": "hybrid", "UCX_TLS": "rc"}
    assert "UCX_TLS=rc" in fabdiff("report", out, "--format=mail", "--no-anonymize").stdout
    hidden = fabdiff("report", out, "--format=mail").stdout
    assert "hybrid" not in hidden
    assert "UCX_TLS=rc" not in hidden
