"""Make the files that repeat what the sources declare. ci/generate runs this."""

import json
import subprocess
import sys
from pathlib import Path

from fabdiff.base.errors import FabdiffError
from fabdiff.base.subprocesses import output_of
from fabdiff.versions import benchmark, sources

ROOT = Path(__file__).resolve().parents[1]
CATALOGUE_COPY = ROOT / "harness/fabdiff/model/catalogue.json"


def catalogue() -> str:
    """Each axis, workload and wait takes one line, so that a new one is one line of a diff."""
    directory = benchmark.directory_of(sources.known_or_system()[0])
    folders = benchmark.LIBRARIES, benchmark.RDMA_CORE
    printed = output_of(
        [directory / benchmark.BENCH, "--describe"],
        problem="the benchmark cannot describe itself",
        env={"LD_LIBRARY_PATH": ":".join(str(directory / folder) for folder in folders)},
    )
    members = []
    for key, value in json.loads(printed)["catalogue"].items():
        text = json.dumps(value)
        if isinstance(value, list):
            # The commas lead, so that a last entry changes no other line.
            entries = (json.dumps(entry, ensure_ascii=False) for entry in value)
            text = "\n  [ " + "\n  , ".join(entries) + "\n  ]"
        members.append(f"{json.dumps(key)}:{text}")
    return "{\n" + ",\n".join(members) + "\n}\n"


def update(path: Path, text: str, *, only_check: bool) -> bool:
    """Say whether the file is now as it should be."""
    if path.is_file() and path.read_text(encoding="utf-8") == text:
        return True
    if only_check:
        print(f"{path.relative_to(ROOT)} is out of date. Run ci/generate.", file=sys.stderr)
        return False
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return True


def main() -> int:
    if sys.argv[1:] not in ([], ["--check"]):
        raise FabdiffError("usage: ci/generate [--check]")
    only_check = bool(sys.argv[1:])
    if not update(CATALOGUE_COPY, catalogue(), only_check=only_check):
        return 1
    # The pages need a process of their own, which reads the catalogue that was just written.
    pages = json.loads(subprocess.check_output([sys.executable, ROOT / "ci/reference.py"]))
    updated = [update(ROOT / name, text, only_check=only_check) for name, text in pages.items()]
    return 0 if all(updated) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FabdiffError as error:
        print(f"ci/generate: {error}", file=sys.stderr)
        sys.exit(2)
