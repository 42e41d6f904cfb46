"""`module:` sources, under the real Lmod and Environment Modules."""

import os
import subprocess
from pathlib import Path

import pytest

from fabdiff.base.errors import UsageError
from fabdiff.report.reproduction import repetition
from fabdiff.store.directory import read_header
from fabdiff.versions import modules, naming
from support.running import BRIEF, TOO_FEW_PAIRS, trials_in

SONAME = "libfabric.so.1"
# Debian's packages of the two conflict, so both are conda-forge's.
INIT_SCRIPTS = {"lmod": "lmod/lmod/init/bash", "environment-modules": "init/bash"}


class Site:
    """A module system, and a user whose login shell has set it up."""

    def __init__(self, root, init, monkeypatch):
        self.root, self._init, self._monkeypatch = root, init, monkeypatch
        (root / "modules").mkdir()

    def prefix(self, name, file=SONAME):
        (self.root / name / "lib").mkdir(parents=True)
        (self.root / name / "lib" / file).touch()
        return self.root / name

    def module(self, name, *lines):
        (file := self.root / "modules" / name).parent.mkdir(exist_ok=True)
        file.write_text("\n".join(["#%Module", *lines, ""]))

    def libfabric(self, release, *lines, prefix=None):
        prefix = prefix or self.prefix(release)
        path = f"prepend-path LD_LIBRARY_PATH {prefix}/lib"
        self.module(f"libfabric/{release}", "conflict libfabric", *lines, path)
        return prefix

    def log_in(self, *loaded):
        """Take on the shell's variables, and return them. Its function `module` stays behind."""
        script = '. "$0" && module use "$HOME/modules" && for m; do module load $m; done && env -0'
        env = {"HOME": str(self.root), "PATH": os.environ["PATH"]}
        listed = subprocess.check_output(["bash", "-c", script, self._init, *loaded], env=env)
        env = dict(entry.split("=", 1) for entry in listed.decode().split("\0")[:-1])
        env = {name: value for name, value in env.items() if not name.startswith("BASH_FUNC_")}
        assert set(loaded) <= set(env.get("LOADEDMODULES", "").split(":"))
        self._monkeypatch.setattr(os, "environ", env)
        return env


@pytest.fixture(params=INIT_SCRIPTS)
def site(request, fabdiff, tmp_path, monkeypatch):
    init = fabdiff.tool(request.param) / INIT_SCRIPTS[request.param]
    return Site(tmp_path, init, monkeypatch)


def prefix_of(fabdiff, name):
    fabdiff.version(name)
    listed = next(v for v in fabdiff.json("versions", "list") if v["name"] == name)
    return Path(listed["library"]).resolve().parents[1]


def test_two_modules_are_compared_while_one_is_loaded(fabdiff, site, out):
    site.libfabric("1.22.0", "setenv FI_TCP_TX_SIZE 100", prefix=prefix_of(fabdiff, "1.22.0"))
    site.module("libfabric/Secret", f"setenv EBROOTLIBFABRIC {prefix_of(fabdiff, '1.15.2')}")
    sources = ["module:libfabric/1.22.0", "module:libfabric/Secret"]
    flags = ("--trials=1", "--counting=off", *BRIEF, "--out", out)
    env = site.log_in("libfabric/1.22.0")
    fabdiff("compare", *sources, *flags, env=env, expect=TOO_FEW_PAIRS)
    ranks = {trial["side"]: trial["server"] for trial in trials_in(out)}
    assert {
        side: (rank["library"]["release"], rank["env"].get("FI_TCP_TX_SIZE"))
        for side, rank in ranks.items()
    } == {"module-libfabric-1.22.0": ("1.22.0", "100"), "module-libfabric-Secret": ("1.15.2", None)}
    header = read_header(out)
    labels = [side.label for side in header.sides]
    assert repetition(header, labels, header.matrix()[0].id, None)[2:4] == sources
    published = fabdiff("report", out, "--format=markdown").stdout
    assert sources[0] in published
    assert "Secret" not in published


def test_a_lock_file_refuses_a_default_module_that_has_moved(fabdiff, site):
    older, newer = (prefix_of(fabdiff, name) for name in ("1.15.2", "1.22.0"))
    site.libfabric("1.15.2", prefix=older)
    (config := site.root / "site.toml").write_text('[versions]\nsite = "module:libfabric"\n')
    env = site.log_in()
    assert "libfabric 1.15.2" in fabdiff("versions", "lock", config, env=env).stdout
    site.libfabric("1.22.0", prefix=newer)
    assert "--update" in fabdiff.refuses("versions", "lock", config, env=env)


def test_any_variable_that_leads_to_the_prefix_will_do(site):
    prefix = site.prefix("it's here")
    lines = {
        "path": f"prepend-path PATH {{{prefix}/bin}}",
        "pkg-config": f"append-path PKG_CONFIG_PATH {{{prefix}/lib/pkgconfig}}",
        "cmake": f"prepend-path CMAKE_PREFIX_PATH {{{prefix}/.}}",
        "root": f"setenv LIBFABRIC_ROOT {{{prefix}}}",
    }
    for name, line in lines.items():
        site.module(f"ofi/{name}", line)
    site.libfabric("1.0")
    site.log_in("libfabric/1.0", "ofi/root")
    for name in lines:
        assert modules.find(f"ofi/{name}").library == prefix / "lib" / SONAME


def test_a_module_brings_its_dependencies_and_variables_whatever_is_loaded(site):
    cuda, verbs = site.prefix("cuda", "libcuda.so.1"), site.prefix("verbs", "libibverbs.so.1")
    site.module("cuda/1", f"prepend-path LD_LIBRARY_PATH {cuda}/lib", "setenv UCX_TLS rc")
    site.module("verbs/1", f"prepend-path LD_LIBRARY_PATH {verbs}/lib")
    site.libfabric("1.0", "setenv FI_OLD 1")
    plugins = f"setenv FI_PROVIDER_PATH {site.root}/2.0/lib/libfabric"
    prefix = site.libfabric("2.0", "module load cuda/1 verbs/1", "setenv FI_NEW {a; b}", plugins)
    needed = {"FI_NEW": "a; b", "UCX_TLS": "rc", "LD_LIBRARY_PATH": f"{cuda}/lib"}
    for loaded in (["cuda/1", "libfabric/1.0"], ["libfabric/2.0"]):
        site.log_in(*loaded)
        found = modules.find("libfabric/2.0")
        assert found.search_dirs == (prefix / "lib", verbs / "lib", cuda / "lib")
        assert found.env == needed


def test_plugins_elsewhere_stay_in_the_variable_and_can_find_the_installs_libraries(site):
    prefix = site.libfabric("1.0", "setenv FI_PROVIDER_PATH /opt/plugins")
    site.log_in()
    needed = {"FI_PROVIDER_PATH": "/opt/plugins", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert modules.find("libfabric/1.0").env == needed


def test_a_module_may_require_one_that_the_user_has_loaded(site):
    site.module("gcc/12")
    site.libfabric("1.0", "setenv FI_OLD 1")
    prefix = site.libfabric("2.0", "prereq gcc/12")
    site.log_in("gcc/12", "libfabric/1.0")["MODULES_AUTO_HANDLING"] = "0"
    found = modules.find("libfabric/2.0")
    assert (found.library, found.env) == (prefix / "lib" / SONAME, {})


def test_no_other_libfabric_stands_in_for_the_modules_own(site):
    theirs, ours = site.prefix("mpi"), site.prefix("ours")
    site.module("mpi/1", f"prepend-path LD_LIBRARY_PATH {theirs}/lib")
    site.module("ofi/ours", "module load mpi/1", f"setenv OFI_ROOT {ours}")
    site.module("ofi/unmounted", "module load mpi/1", "setenv OFI_ROOT /nowhere")
    site.module("ofi/system", "setenv OFI_ROOT /usr", "prepend-path LD_LIBRARY_PATH /lib")
    site.module("ofi/two", f"setenv OFI_ROOT {ours}", f"prepend-path PATH {theirs}/bin")
    site.libfabric("1.0")
    site.log_in("libfabric/1.0")
    assert modules.find("ofi/ours").library == ours / "lib" / SONAME
    for name, words in {
        "ofi/unmounted": "has no libfabric.so.1 of its own.*mpi/1",
        "ofi/system": "has no libfabric.so.1 of its own.*`system`",
        "ofi/two": "Name the prefix of one",
        "libfabric/9": "(?s)(unknown|Unable to locate).*libfabric/9.*module avail",
    }.items():
        with pytest.raises(UsageError, match=words):
            modules.find(name)


@pytest.mark.parametrize("name", ["", "--force", "a b", "a;touch pwned", "$(id)", "a'b", "a\n"])
def test_text_that_is_no_modules_name_reaches_no_shell(name):
    with pytest.raises(UsageError, match="names no module"):
        modules.find(name)


def test_a_shell_with_no_module_system_is_named_as_the_cause(fabdiff, tmp_path):
    env = dict.fromkeys(("LMOD_CMD", "MODULES_CMD", "MODULESHOME", "PATH"), str(tmp_path))
    message = fabdiff.refuses("versions", "add", "x", "module:libfabric", env=env)
    assert "no module system" in message


def test_a_module_is_no_mixed_pair_where_a_version_is_named_module():
    assert naming.is_source("module:libfabric/1.22.0", listed=["module"])
