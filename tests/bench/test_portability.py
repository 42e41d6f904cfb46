"""The C programs, built for aarch64 and against old C libraries."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from fabdiff.base import apt, paths
from fabdiff.versions.install import in_prefix
from support.running import KEPT, ROOT

pytestmark = pytest.mark.full

PROGRAMS = {
    *("fabdiff-bench", "fabdiff-agent"),
    *("libfabdiff-tap.so", "libfabdiff-clock.so", "libfabdiff-witness.so"),
}
# Each architecture's names in conda-forge, in Debian and in readelf's output.
NAMES = {"x86_64": ("64", "amd64", "X86-64"), "aarch64": ("aarch64", "arm64", "AArch64")}
WARNINGS = "-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Werror"
BUILD_ALL = """
import sys
from fabdiff.model.version import Version
from fabdiff.nodes import agent
from fabdiff.versions import benchmark
version = Version(
    name="v", source="", release="1.11.0", sha256="", library=sys.argv[1], include_dir=sys.argv[2]
)
benchmark.directory_of(version), benchmark.witness_for(version), agent.agent_program()
"""


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def debians_libfabric(architecture, monkeypatch):
    def unpack(root):
        with tempfile.TemporaryDirectory() as scratch, monkeypatch.context() as patch:
            patch.setenv("FABDIFF_DEBIAN_MIRROR", apt._mirror())
            (config := Path(scratch, "apt.conf")).write_text(
                f'APT::Architecture "{architecture}"; APT::Architectures {{ "{architecture}"; }};'
            )
            patch.setenv("APT_CONFIG", str(config))
            apt.Archive("bullseye", Path(scratch)).unpack(["libfabric1", "libfabric-dev"], root)

    return paths.make_once(KEPT / f"libfabric-{architecture}", unpack) / "usr"


def optional_headers(directory):
    """Copy the headers that switch optional code on, and none of this machine's libc."""
    for folder in filter(Path.is_dir, (Path("/usr/include", n) for n in ("infiniband", "rdma"))):
        skipped = shutil.ignore_patterns("fabric.h", "fi_*.h")
        shutil.copytree(folder, directory / folder.name, ignore=skipped)
    for header in Path("/usr/include").glob("papi*.h"):
        shutil.copy(header, directory)
    return directory


@dataclass
class Target:
    machine: str
    glibc: str
    compiler: str
    flags: str
    prefix: Path

    def check(self, directory, programs=PROGRAMS):
        built = {path.name: path for path in directory.rglob("*") if path.name in PROGRAMS}
        assert built.keys() == programs
        for path in built.values():
            text = run("readelf", "--file-header", "--version-info", path)
            assert NAMES[self.machine][2] in text
            minors = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", text)]
            assert max(minors, default=0) <= int(self.glibc.removeprefix("2.")), path


@pytest.fixture(params=[f"{machine}-{glibc}" for machine in NAMES for glibc in ("2.17", "2.28")])
def target(request, fabdiff, tmp_path, monkeypatch):
    machine, glibc = request.param.split("-")
    conda, debian, _ = NAMES[machine]
    if not shutil.which(compiler := f"{machine}-linux-gnu-gcc"):
        package = "gcc" if machine == platform.machine() else f"gcc-{machine}-linux-gnu"
        pytest.skip(f"no {compiler}; install Debian's {package.replace('_', '-')}")
    tool = fabdiff.tool(f"sysroot_linux-{conda}=={glibc}")
    sysroot = tool / f"{machine}-conda-linux-gnu/sysroot"
    # Debian's cross compiler looks in its own libc first, whatever --sysroot says.
    includes = [
        run(compiler, "-print-file-name=include").strip(),
        optional_headers(tmp_path / "include"),
        sysroot / "usr/include",
    ]
    flags = [f"--sysroot={sysroot}", "-nostdinc", *(f"-isystem{path}" for path in includes)]
    flags += [f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-L{sysroot}/lib64"]
    # Without -z defs, a preload could use what an old libc lacks and still link.
    flags += ["-Wl,-z,defs", "-Wl,--fatal-warnings"]
    prefix = debians_libfabric(debian, monkeypatch)
    return Target(machine, glibc, compiler, shlex.join(flags), prefix)


def test_the_harness_builds_every_program_with_no_warning(target, tmp_path):
    # ldd cannot read another architecture's library.
    (tmp_path / "ldd").symlink_to("/bin/true")
    env = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "FABDIFF_HOME": str(tmp_path / "home"),
        "CC": target.compiler,
        "FABDIFF_CFLAGS": f"{target.flags} {WARNINGS}",
    }
    install = in_prefix(target.prefix)
    run(sys.executable, "-c", BUILD_ALL, install.library, install.include_dir, env=env)
    target.check(tmp_path / "home")


@pytest.mark.parametrize("target", ["x86_64-2.17", "aarch64-2.28"], indirect=True)
def test_cmake_builds_every_program_with_no_warning(target, tmp_path):
    env = os.environ | {"CC": target.compiler, "CFLAGS": target.flags}
    library = f"-DLIBFABRIC_LIBRARY={in_prefix(target.prefix).library}"
    options = (f"-DLIBFABRIC_ROOT={target.prefix}", library, "-DFABDIFF_WERROR=ON")
    run("cmake", "-S", ROOT, "-B", tmp_path / "build", *options, env=env)
    run("cmake", "--build", tmp_path / "build", "-j2")
    target.check(tmp_path / "build", PROGRAMS - {"libfabdiff-witness.so"})
