"""`ci/setup` on made-up systems, whose package managers only record what they are asked."""

import shutil
import subprocess

import pytest

from support.running import ROOT

UBUNTU = "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=24.04"
ROCKY = 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="{}"'
# Each installs the words after "install", except those in the file "unavailable".
INSTALL = """
status=0; for word; do
    case $word in install | -*) continue ;; esac
    if grep -qxF "$word" "$HOME/unavailable"; then status=1; continue; fi
    echo "$word" >>"$HOME/installed"
    case $word in python3.1? | gnuplot*) cp "$HOME/new-python" "$HOME/bin/${word%-nox}" ;; esac
done
case $* in *strict=0*) ;; *) exit $status ;; esac
"""
STAND_INS = {
    "id": "echo 1000",
    "sudo": 'echo "$*" >>"$HOME/as-root"; exec "$@"',
    "python3": "exit 1",
}
APT = {
    "dpkg-query": 'grep -qxF "$4" "$HOME/installed" && printf installed',
    "apt-get": f'case $1 in indextargets) exec cat "$HOME/lists" ;; update) exit ;; esac{INSTALL}',
}
DNF = {
    "rpm": 'grep -qxF "$4" "$HOME/installed"',
    "dnf": f"""case $* in
*"repolist --all") exec cat "$HOME/lists" ;;
*repolist) exec grep enabled "$HOME/lists" ;;
esac{INSTALL}""",
}
NEW_PYTHON = """[ "$1" = -m ] || exit 0
mkdir -p .venv/bin && cp "$HOME/pip" .venv/bin/ && echo "${0##*/}" >.venv/made-by
"""


class System:
    def __init__(self, home, os_release, manager, lists="", unavailable=()):
        self.home = home
        (home / "bin").mkdir()
        (home / "ci").mkdir()
        for name in ("ci/setup", "pyproject.toml"):
            shutil.copy(ROOT / name, home / name)
        for name in ("bash", "cat", "cmp", "cp", "dirname", "env", "grep", "mkdir"):
            (home / "bin" / name).symlink_to(shutil.which(name))
        scripts = {f"bin/{name}": text for name, text in (STAND_INS | manager).items()}
        scripts |= {"pip": "", "new-python": NEW_PYTHON}
        if manager is APT:  # There, ci/setup would run this machine's own /usr/bin/python3.
            (home / ".venv/bin").mkdir(parents=True)
            scripts[".venv/bin/pip"] = ""
        for name, text in scripts.items():
            (home / name).write_text(f"#!/bin/sh\n{text}\n")
            (home / name).chmod(0o755)
        files = {"os-release": os_release, "lists": lists, "unavailable": "\n".join(unavailable)}
        for name, text in (files | {"installed": ""}).items():
            (home / name).write_text(text)

    def set_up(self, *flags, expect=0):
        """Return the commands that ran as root."""
        (as_root := self.home / "as-root").write_text("")
        env = {"HOME": "", "PATH": "bin", "FABDIFF_OS_RELEASE": "os-release"}
        done = subprocess.run(
            [self.home / "ci/setup", *flags],
            env={name: str(self.home / path) for name, path in env.items()},
            capture_output=True,
            text=True,
        )
        assert done.returncode == expect, done.stderr
        self.said = done.stderr
        return as_root.read_text()

    @property
    def installed(self):
        return set((self.home / "installed").read_text().split())


def test_debian_needs_root_only_for_a_missing_package_or_missing_lists(tmp_path):
    debian = System(tmp_path, "ID=debian", APT, lists="Label: Debian")
    debian.set_up()
    assert {"libfabric-dev", "gnuplot-nox"} <= debian.installed
    assert "cmake" not in debian.installed
    debian.set_up("--dev")
    assert {"linux-perf", "chromium"} <= debian.installed
    assert debian.set_up("--dev") == ""
    (tmp_path / "lists").write_text("")
    assert "apt-get update" in debian.set_up()


def test_ubuntu_gets_its_own_packages_and_then_needs_no_root(tmp_path):
    ubuntu = System(
        tmp_path, UBUNTU, APT, unavailable=["linux-perf", "chromium", "chromium-driver"]
    )
    ubuntu.set_up("--dev")
    assert {"libfabric-dev", "gnuplot-nox", "linux-tools-generic"} <= ubuntu.installed
    assert ubuntu.set_up("--dev") == ubuntu.set_up() == ""


@pytest.mark.parametrize(
    ("os_release", "builders"),
    [
        (ROCKY.format("8.10"), "powertools"),
        ('ID="almalinux"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"', "crb"),
        (
            'ID="rhel"\nID_LIKE="fedora"\nVERSION_ID="9.4"',
            "codeready-builder-for-rhel-9-x86_64-rpms",
        ),
    ],
    ids=["rocky-8", "alma-9", "rhel-9"],
)
def test_the_rhel_family_gets_headers_and_a_new_python_and_then_needs_no_root(
    tmp_path, os_release, builders
):
    lists = (
        f"baseos Base enabled\n{builders}-source Sources disabled\n{builders} Builders disabled\n"
    )
    system = System(tmp_path, os_release, DNF, lists)
    assert f"--enablerepo={builders} " in system.set_up()
    assert {"gcc", "libfabric-devel", "rdma-core-devel"} <= system.installed
    assert (tmp_path / ".venv/made-by").read_text() == "python3.12\n"
    assert ("gnuplot" in system.installed) == ("EPEL" not in system.said) == ("8.10" in os_release)
    assert system.set_up() == ""


def test_an_early_rhel_9_with_epel_and_no_builders_repository_gets_what_there_is(tmp_path):
    unavailable = ["python3.12", "libfabric-devel"]
    system = System(tmp_path, ROCKY.format("9.2"), DNF, "epel Extra enabled\n", unavailable)
    assert "--enablerepo" not in system.set_up("--dev")
    assert {"gcc", "gnuplot", "cmake"} <= system.installed
    assert "no repository has libfabric-devel" in system.said
    assert (tmp_path / ".venv/made-by").read_text() == "python3.11\n"


def test_another_system_is_sent_to_the_manual(tmp_path):
    system = System(tmp_path, "ID=arch", {})
    assert system.set_up(expect=2) == ""
    assert "docs/install.md" in system.said
