"""Git histories whose build command installs a thin wrapper around a packaged libfabric."""

import shlex
import shutil
import subprocess
from pathlib import Path

from support.running import C_FIXTURES

BUILD = "sh build.sh"
_SCRIPT = """set -e
[ ! -e verdict ] || exit "$(cat verdict)"
[ "$JOBS" -ge 1 ]
mkdir -p "$PREFIX/lib" "$PREFIX/include"
cp -r {headers} "$PREFIX/include/"
cc -O2 -D_GNU_SOURCE -shared -fPIC -Wl,-soname,libfabric.so.1 -I"$PREFIX/include" \\
    -DREAL_LIBFABRIC={library} -DFAULTS="\\"$(cat src/* | tr '\\n' ' ')\\"" \\
    meddle.c wrapper.c -o "$PREFIX/lib/libfabric.so.1"
"""


class History:
    def __init__(self, path, version=None):
        """`version` is a record from `versions list --json`; with none, nothing can be built."""
        self.path = path
        self._count = 0
        (path / "src").mkdir(parents=True)
        (path / "src/base").touch()
        self.git("init", "-q", "-b", "main")
        if version:
            for name in ("meddle.c", "wrapper.c"):
                shutil.copy(C_FIXTURES / name, path)
            headers = shlex.quote(str(Path(version["include_dir"], "rdma")))
            library = shlex.quote(f'"{version["library"]}"')
            (path / "build.sh").write_text(_SCRIPT.format(headers=headers, library=library))
        self.first = self.commit()

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=self.path, text=True
        ).strip()

    def commit(self, exit_status=None, **faults):
        """Each fault stays until a later commit sets it to 0."""
        self._count += 1
        (self.path / f"note-{self._count}").touch()
        for name, value in faults.items():
            (self.path / "src" / name).write_text(
                f"MEDDLE_{name.upper()}={value}\n" if value else ""
            )
        (self.path / "verdict").unlink(missing_ok=True)
        if exit_status:
            (self.path / "verdict").write_text(str(exit_status))
        self.git("add", "-A")
        self.git("commit", "-q", "-m", f"Change {self._count}")
        return self.git("rev-parse", "HEAD")

    def commits(self, count, **options):
        return [self.commit(**options) for _ in range(count)]

    def merge(self, branch):
        self.git("merge", "-q", "--no-ff", "-m", f"Merge {branch}", branch)
        return self.git("rev-parse", "HEAD")

    def flags(self, good=None, bad="main"):
        return ("--repo", self.path, "--good", good or self.first, "--bad", bad, "--build", BUILD)
