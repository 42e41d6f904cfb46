"""Putting what a released fabdiff stored back in place, and comparing it with today's output."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support.running import ROOT, Fabdiff

RELEASED = ROOT / "tests/released"


def differences(old, new, path=""):
    """The path of each field of `old` that `new` lacks or has changed. Added fields are fine."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, ...), f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from differences(before, after, f"{path}/{index}")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield path


class Restored(Fabdiff):
    """The specimens and their version store, on libraries that the other tests have installed.

    Each keyword fills in one more placeholder, as PORT=80 does @PORT@.
    """

    def __init__(self, specimens, directory, shared, **placeholders):
        self.specimens = specimens
        self.work = shutil.copytree(specimens / "work", directory / "work")
        super().__init__(directory / "home", forks=True, cwd=self.work)
        for folder in ("versions", "builds"):
            if (specimens / folder).exists():
                shutil.copytree(specimens / folder, self.home / folder)
        self._placeholders = {"HOME": self.home, "WORK": self.work, **placeholders}
        self.installed = {
            release: json.loads(
                (shared.home / f"versions/{shared.version(release)}.json").read_text()
            )
            for release in ("1.22.0", "2.6.0")
        }
        for path in (*self.work.rglob("*.json*"), *self.home.rglob("*.json")):
            path.write_text(self.filled(path.read_text()))
        for folder in ("installs", "headers", "cache"):
            (self.home / folder).symlink_to(shared.home / folder)

    def filled(self, text):
        for name, value in self._placeholders.items():
            text = text.replace(f"@{name}@", str(value))
        return re.sub(
            r"@SHA256:([\d.]+):(\d+)@", lambda m: self.installed[m[1]]["sha256"][: int(m[2])], text
        )

    def expected(self, name):
        return json.loads(self.filled((self.specimens / f"expected/{name}.json").read_text()))

    def command_of(self, run):
        return json.loads((self.work / run / "run.json").read_text())["command"][1:]

    def restore_nightly_library(self):
        installed = self.installed["1.22.0"]
        copy = self.work / "nights/installs" / installed["sha256"][:16]
        shutil.copytree(Path(installed["include_dir"], "rdma"), copy / "include/rdma")
        (copy / "lib").mkdir()
        shutil.copy(installed["library"], copy / "lib")
        (copy / ".complete").touch()
