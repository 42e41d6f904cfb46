"""The promises of architecture.md and extending.md, in docs/internals, about the code itself."""

import difflib
import graphlib
import json
import re
import shutil
import subprocess
from collections import defaultdict

import pytest

from fabdiff.analysis.metrics import READERS
from fabdiff.drivers.native.digests import files_by_workload
from fabdiff.model.catalogue import WORKLOADS
from fabdiff.model.metrics import COMMON_METRICS, PROGRAM_GATES
from support.running import BRIEF, ROOT, UNOPTIMISED, Fabdiff, trials_in

BENCH = ROOT / "bench"
PAGE = (ROOT / "docs/internals/extending.md").read_text()


def unit_of(path):
    """A .c file and its header are one unit."""
    return str(path).partition(".")[0]


def test_no_two_files_of_the_benchmark_depend_on_each_other(bench):
    needs = defaultdict(set)
    for source in BENCH.rglob("*.[ch]"):
        included = re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE)
        assert [name for name in included if not (BENCH / name).exists()] == []
        needs[unit_of(source.relative_to(BENCH))] |= set(map(unit_of, included))
    graphlib.TopologicalSorter({unit: used - {unit} for unit, used in needs.items()}).prepare()

    defined, wanted = {}, defaultdict(set)
    for built in bench.parent.glob("CMakeFiles/*/bench/**/*.c.o"):
        unit = unit_of(str(built).rpartition("/bench/")[2])
        # The preloads and the stand-in for libefa define the symbols of other libraries.
        if (BENCH / f"{unit}.c").exists() and not unit.startswith(("tap/", "clock/", "no_efa/")):
            for line in subprocess.check_output(["nm", "-gP", built], text=True).splitlines():
                symbol, kind, *_ = line.split()
                if kind == "U":
                    wanted[unit].add(symbol)
                else:
                    defined[symbol] = unit
    assert "workload_incast" in wanted["workloads/all"]
    calls = {unit: {defined[s] for s in used if s in defined} for unit, used in wanted.items()}
    graphlib.TopologicalSorter(calls).prepare()

    # A workload's digest follows the includes, so they must lead to all that it calls.
    by_workload = files_by_workload(BENCH)
    assert by_workload.keys() == WORKLOADS.keys()
    for files in by_workload.values():
        units = {unit_of(file.relative_to(BENCH)) for file in files}
        called = {other for unit in units for other in calls.get(unit, ())}
        assert {unit for unit in called if unit.startswith("workloads/")} <= units
    callers = {u for u, used in calls.items() if any(o.startswith("workloads/") for o in used)}
    of_the_core = {o for unit in callers if not unit.startswith("workloads/") for o in calls[unit]}
    assert {unit for unit in of_the_core if unit.startswith("workloads/")} == {
        "workloads/all",
        "workloads/workload",
    }


def test_every_common_metric_is_declared_and_read():
    read = {metric.twin_of or name for name, metric in COMMON_METRICS.items()}
    assert READERS.keys() == {*read, *PROGRAM_GATES}


def files_that_match(pattern):
    harness = ROOT / "harness/fabdiff"
    found = (path for path in harness.rglob("*.py") if re.search(pattern, path.read_text()))
    return {str(path.relative_to(harness)) for path in found}


def test_only_planners_and_each_modes_own_files_read_the_flags_of_a_mode():
    readers = files_that_match(r"\b(config|settings)\.(exact|survey|turns|long|run|programs)\b")
    own = ("planning/", "store/format_", "model/", "commands/survey/", "commands/bisect/")
    assert {name for name in readers if not name.startswith(own)} == set()


def test_drivers_and_nodes_never_get_the_settings():
    readers = files_that_match(r"\bSettings\b|\bheader\.config\b")
    assert "planning/planner.py" in readers
    assert {name for name in readers if name.startswith(("drivers/", "nodes/"))} == set()


class Checkout:
    """A copy of the sources, to be extended as the page says."""

    def __init__(self, directory, fabdiff):
        self.root = directory
        for folder in ("bench", "harness", "ci", "configs", "plots", "docs/reference"):
            shutil.copytree(ROOT / folder, directory / folder)
        (directory / ".venv").symlink_to(ROOT / ".venv")
        self.fabdiff = Fabdiff(fabdiff.home)
        self.fabdiff.env |= UNOPTIMISED | {"PYTHONPATH": str(directory / "harness")}

    def add_line(self, path, line, before):
        text = (self.root / path).read_text()
        assert f"`{line}`" in PAGE
        assert before in text
        (self.root / path).write_text(text.replace(before, f"{line}\n\t{before}", 1))

    def follow(self, heading):
        """Write the section's file, and list it in its folder's all.c."""
        section = PAGE.partition(f"## {heading}\n")[2]
        folder, name = re.search(r"`(bench/\w+)/(\w+)\.c`", section).groups()
        code = re.search(r"```c\n(.*?)```", section, re.DOTALL)[1]
        (self.root / folder / f"{name}.c").write_text(code)
        self.add_line(f"{folder}/all.c", f"X({name}) \\", "/* A new")

    def generate(self, *flags):
        argv = [self.root / "ci/generate", *flags]
        return subprocess.run(argv, env=self.fabdiff.env, capture_output=True, text=True)

    def changed_lines(self):
        """Count the lines that differ from the original, by source file that it has too."""
        changed = {}
        for copy in (*self.root.glob("bench/**/*.[ch]"), *self.root.glob("harness/**/*.*")):
            original = ROOT / (name := copy.relative_to(self.root))
            if copy.suffix != ".pyc" and original.is_file():
                old, new = (path.read_text().splitlines() for path in (original, copy))
                lines = [*difflib.unified_diff(old, new, n=0)][2:]
                changed[str(name)] = sum(not line.startswith("@@") for line in lines)
        return {name: count for name, count in changed.items() if count}


def command_of(words):
    return re.search(rf"^fabdiff compare old new (.*{words}.*)$", PAGE, re.MULTILINE)[1].split()


def test_a_workload_with_an_option_and_a_metric_takes_one_file_and_two_lines(
    fabdiff, plain, tmp_path, out
):
    checkout = Checkout(tmp_path / "checkout", fabdiff)
    checkout.follow("A workload")
    assert "Run ci/generate" in checkout.generate("--check").stderr
    assert (done := checkout.generate()).returncode == 0, done.stderr
    assert checkout.changed_lines() == {
        "bench/workloads/all.c": 1,
        "harness/fabdiff/model/catalogue.json": 1,
    }
    assert "bursts_per_s" in (checkout.root / "docs/reference/metrics.md").read_text()

    flags = (*command_of("--burst"), *BRIEF, "--out", out)
    result = checkout.fabdiff.brief_result(plain, plain, *flags)
    assert [cell["cell"]["burst"] for cell in result["cells"]] == [4, 16]
    assert all(cell["metrics"]["bursts_per_s"]["new"] > 0 for cell in result["cells"])
    burst_of = {cell["id"]: cell["cell"]["burst"] for cell in result["cells"]}
    for trial in trials_in(out):
        bursts = trial["client"]["figures"]["bursts"]
        assert bursts * burst_of[trial["cell"]] == trial["server"]["messages"] > 0

    # The original fabdiff has never heard of this workload, and the run explains it.
    assert json.loads(fabdiff("report", out, "--format=json").stdout)["cells"] == result["cells"]


@pytest.mark.full
def test_the_pages_wait_and_meter_work(fabdiff, plain, tmp_path, out):
    checkout = Checkout(tmp_path / "checkout", fabdiff)
    for heading in ("A workload", "A wait", "A meter"):
        checkout.follow(heading)
    declared, read = re.findall(r"^\d\. Add `(.*heap_growth.*)` to `", PAGE, re.MULTILINE)
    checkout.add_line("harness/fabdiff/model/metrics.py", declared, '_rate("msgs_per_s"')
    checkout.add_line("harness/fabdiff/analysis/metrics/host.py", read, '"msgs_per_s":')
    assert (done := checkout.generate()).returncode == 0, done.stderr
    flags = (*command_of("--wait nap"), *BRIEF, "--out", out)
    (cell,) = checkout.fabdiff.brief_result(plain, plain, *flags)["cells"]
    assert (cell["cell"]["wait"], cell["metrics"]["heap_growth"]["pairs"]) == ("nap", 5)


def test_a_policy_and_its_command_take_one_folder(fabdiff, plain, tmp_path, out):
    checkout = Checkout(tmp_path / "checkout", fabdiff)
    files = re.findall(r"`(commands/soak/\w+\.py)`:\s+```python\n(.*?)```", PAGE, re.DOTALL)
    (checkout.root / "harness/fabdiff/commands/soak").mkdir()
    for name, code in [("commands/soak/__init__.py", ""), *files]:
        (checkout.root / "harness/fabdiff" / name).write_text(code)
    assert "Give every cell the same number of pairs." in checkout.fabdiff("--help").stdout

    flags = re.search(r"^fabdiff soak old new (.*)$", PAGE, re.MULTILINE)[1].split()
    command = ("soak", plain, plain, *flags, "--duration=10ms", "--out", out)
    checkout.fabdiff(*command, expect=(0, 4))
    checkout.fabdiff(*command, "--trials=4", "--resume", expect=(0, 4))
    pairs = [(trial["round"], trial["cell"], trial["kind"]) for trial in trials_in(out)][::2]
    assert pairs == [(n, cell, "timing") for n in range(4) for cell in ("default", "size=4096")]
    assert checkout.changed_lines() == {}
    # The original fabdiff has never heard of this policy, and needs none to judge the run.
    cells = json.loads(fabdiff("report", out, "--format=json").stdout)["cells"]
    assert [cell["metrics"]["msgs_per_s"]["pairs"] for cell in cells] == [4, 4]
