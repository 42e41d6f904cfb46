"""The whole check of a patch, on a small library in a repository that each test makes."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree as ET

import pytest

from support.history import BUILD
from support.running import C_FIXTURES, ROOT

pytestmark = pytest.mark.heavy

LAYER = "prov/shm/src/layer.c"


def excluding(*selections):
    return "".join(f"[[exclude]]\n{selection}\n" for selection in selections)


# Each cell under valgrind takes a second, so the tests leave out those that they can do without.
FEWER_CELLS = excluding(
    'workload = ["write", "read", "atomic", "unexpected", "scenario", "tagged-pingpong"]',
    "size = [1025, 4097, 262145]",
)


class Library:
    def __init__(self, fabdiff, history, out):
        self._fabdiff, self.history, self.out = fabdiff, history, out
        self.write(LAYER, (C_FIXTURES / "layer.c").read_text())
        self.write("prov/efa/src/efa.c", "int efa_send(void)\n{\n\treturn 0;\n}\n")
        self.edit("meddle.c wrapper.c", f"-g {LAYER} wrapper.c", "build.sh")
        self.config = history.path.with_name("fewer.toml")
        self.config.write_text(FEWER_CELLS)
        history.commit()

    def write(self, name, text):
        (path := self.history.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def edit(self, old, new, name=LAYER):
        text = (self.history.path / name).read_text()
        assert text.count(old) == 1
        self.write(name, text.replace(old, new))

    def add_after(self, old, line):
        self.edit(f"{old}\n", f"{old}\n{line}\n")

    def line_of(self, text):
        return (self.history.path / LAYER).read_text().partition(text)[0].count("\n") + 1

    def check(self, *flags, expect=0):
        shutil.rmtree(self.out, ignore_errors=True)
        return self.resume(*flags, expect=expect)

    def resume(self, *flags, expect=0):
        command = ("compare", "git:.@HEAD", ".", "--exact", "--build", BUILD, "--out", self.out)
        flags = (*flags, "--config", self.config)
        return self._fabdiff(*command, *flags, cwd=self.history.path, expect=expect).stdout

    def report(self, format_name):
        return self._fabdiff("report", self.out, "--format", format_name).stdout

    def result(self):
        return json.loads(self.report("json"))


@pytest.fixture
def library(fabdiff, history, out):
    return Library(fabdiff, history, out)


def test_a_harmless_patch_passes_in_three_lines_though_its_helper_is_inlined(library):
    helper = "static inline void count_send(void)\n{\n\tlayer_counts.sent++;\n}\n\n"
    library.edit("\tlayer_counts.sent++;\n", "\tcount_send();\n")
    library.edit("static ssize_t layer_sendv(", f"{helper}static ssize_t layer_sendv(")
    headline, reach, work = library.check().splitlines()
    assert headline == "Pass: working-tree is not worse than git-HEAD on shm."
    assert reach.endswith("ran (100%), in 2 of 2 changed functions.")
    assert "1 checked for memory" in work
    assert {cell["cell"]["workload"] for cell in library.result()["cells"]} == {"iov"}


def test_a_function_that_nothing_reaches_is_unknown_and_an_error_path_is_only_listed(library):
    library.edit("return -FI_EBUSY;", "return -FI_EIO + 0 * rand();")
    library.add_after("long *layer_state;", "\nint layer_unused(void)\n{\n\treturn rand();\n}")
    library.edit("return 0", "return 1", "prov/efa/src/efa.c")
    text = library.check("--checked-elsewhere=prov/efa", expect=4)
    assert "layer_unused (no cell or scenario reaches it)" in text
    assert "Checked elsewhere\n  prov/efa/src/efa.c: efa_send (this build leaves it out)" in text
    assert "The patch adds the public symbol layer_unused." in text
    functions = {one["name"]: one for one in library.result()["patch"]["functions"]}
    assert (functions["layer_close"]["ran"], functions["layer_unused"]["ran"]) == (True, False)
    assert functions["layer_close"]["lines"] == [library.line_of("-FI_EIO")]
    assert ET.fromstring(library.report("junit")).find(".//testcase[@name='layer_unused']/*").tag
    assert library.resume("--resume", "--checked-elsewhere=prov").startswith("Pass: ")


def test_a_patch_to_another_provider_is_unknown_and_one_to_no_code_passes(library):
    library.write("man/fi_shm.7.md", "Words.\n")
    assert library.check() == "Pass: the patch changes no code of the library.\n"
    assert not library.out.exists()
    library.edit(" * With wrapper.c, a small", " * Given wrapper.c, a small")
    assert library.check().startswith("Pass: the patch changes no code of the library.")
    library.edit("return 0", "return 1", "prov/efa/src/efa.c")
    assert "prov/efa/src/efa.c: efa_send" in library.check(expect=4)
    for format_name in ("markdown", "html", "junit", "github"):
        assert "efa_send" in library.report(format_name)


@pytest.mark.full
def test_a_library_without_lines_never_passes(library):
    library.edit("-g ", "", "build.sh")
    library.history.commit()
    library.config.write_text(FEWER_CELLS + excluding('inject = "on"', "size = 16385"))
    library.add_after("\tlayer_counts.sent++;", "\tlayer_counts.sent--;")
    assert "build it with -g" in " ".join(library.check(expect=4).split())


@pytest.mark.full
def test_each_fault_of_memory_is_named_with_its_line(library):
    library.add_after(
        "\tlayer_counts.sent++;", "\tlayer_counts.injected = (long)malloc(24) & 1 << 4;"
    )
    library.edit("\tput_entry();\n", "\tif (ret)\n\t\tput_entry();\n")
    library.add_after(
        "\tif (len > EAGER_LIMIT)",
        "\t\tlayer_counts.sent = layer_state[8];\n\tif (len > EAGER_LIMIT)",
    )
    text = " ".join(library.check(expect=1).split())
    failures = {c["cell"]["workload"]: c for c in library.result()["cells"] if c["failure"]}
    assert {name: cell["failure"] for name, cell in failures.items()} == {
        "iov": "leak",
        "pingpong": "leak",
        "tagged": "memory_error",
    }
    assert "bytes more for each message" in failures["pingpong"]["reason"]
    assert f"layer_sendv layer.c:{library.line_of('malloc(24)')}" in text
    assert "where the block was allocated | calloc" in text
    assert failures["tagged"]["stacks"]["client"][0] == "layer_tsend"
    assert "0 bytes after a block of size 64" in text
    assert text.index("shm misuses memory cell:") < text.index("does more work a message cell:")


def test_a_leak_that_the_base_has_is_not_the_patchs(library):
    library.edit("\tfree(layer_state);\n", "")
    library.history.commit()
    library.edit("\tlayer_state = NULL;\n", "\tlayer_state = NULL;\n\tlayer_counts.sent = 0;\n")
    assert "1 checked for memory" in library.check()


@pytest.mark.full
def test_a_new_wire_format_fails_and_a_new_layout_is_timed(library):
    # No time is worse by these margins, however busy the machine.
    margins = '[margins]\nmsgs_per_s = "1000%"\noverall_msgs_per_s = "1000%"\n'
    # The library translates no tag for fi_tinject() or fi_tsendmsg().
    unfit = excluding('inject = "on"', 'completion = "selective"', "size = 16385")
    library.config.write_text(f"{FEWER_CELLS}{unfit}{margins}")
    library.edit("WIRE(tag) (tag)", "WIRE(tag) ((tag) ^ 1 << 30)")
    library.edit("\tlong sent;\n\tlong injected;", "\tlong injected;\n\tlong sent;")
    text = library.check(expect=3)
    assert text.startswith("Fail: old and new cannot talk over shm.")
    assert "1 timed" in text
    assert "The patch changes the layout of struct layer_counts." in text
    library.edit("LAYER_VERSION 1", "LAYER_VERSION 2")
    assert "on_base" not in library.check("--dry-run")


@pytest.mark.full
def test_the_pull_request_template_marks_the_lines_of_a_branch(fabdiff, library, tmp_path):
    history = library.history
    history.git("checkout", "-q", "-b", "patch")
    library.add_after("\tlayer_counts.sent++;", '\t__asm__(".rept 99; nop; .endr");')
    library.add_after("\tfree(layer_state);", '\t__asm__(".rept 30000; nop; .endr");')
    library.edit("layer_counts.sent += 2;", "((char *)buf)[len - 1] ^= 1;")
    lines = [library.line_of(text) for text in ("^= 1", ".rept 99", ".rept 30000")]
    history.git("commit", "-qam", "The patch")
    history.git("checkout", "-q", "main")
    moved_on = history.commit(no_provider=1)
    history.git("checkout", "-q", "patch")

    template = (ROOT / "ci/templates/github-pull-request.yml").read_text()
    assert all(re.search("@[0-9a-f]{40} ", one) for one in re.findall("uses: .*", template))
    _, check, report = map(textwrap.dedent, re.findall(r"run: \|\n((?: {10}.*\n)+)", template))
    env = fabdiff.env | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "BASE": moved_on,
        "BUILD": BUILD,
        "CHECKED_ELSEWHERE": "",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(summary := tmp_path / "summary.md"),
    }
    check = check.replace("--exact", f"--exact --config '{library.config}'")
    for script, status in ((check, 1), (report, 0)):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=history.path, env=env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
    marks = re.findall(rf"::error file={LAYER},line=(\d+),title=fabdiff::shm (.*)", done.stdout)
    claims = {int(line): text for line, text in marks}
    assert claims[lines[0]].startswith("corrupts data")
    assert claims[lines[1]].startswith("does more work a message")
    assert claims[lines[2]].startswith("does more work to close")
    assert f"layer.c:{lines[1]}" in summary.read_text()
    assert history.git("status", "--porcelain") == ""
