"""The parsers that we wrote, on generated input: a result or a clear refusal, and nothing else.

`FABDIFF_FUZZ=100 pytest tests/test_fuzz.py` tries a hundred times as much.
"""

import os
import shutil
import subprocess
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fabdiff.analysis.samples import read_run
from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.doctor.hints_file import read_hints
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.drivers.native import failures
from fabdiff.model.settings import Settings
from fabdiff.nodes import placement
from fabdiff.nodes.agent import Node, NodeCommand, Process, wait_until
from fabdiff.nodes.hardware import nic
from fabdiff.nodes.hardware.sysfs import Tree
from fabdiff.nodes.meters import Meters
from fabdiff.store import archive
from fabdiff.store.config import load_config
from fabdiff.store.directory import read_header
from support import EXAMPLE, ROOT
from sysfs import NIC, FakeNode

EFFORT = int(os.environ.get("FABDIFF_FUZZ", "1"))
fuzzing = settings(
    max_examples=150 * EFFORT, deadline=None, suppress_health_check=list(HealthCheck)
)
ODD_TEXT = st.text(max_size=20) | st.sampled_from(
    [
        "",
        "-1",
        "0",
        "²",
        "٣",
        "9" * 5000,
        "1e999",
        "nan",
        "5-2",
        "0-99999",
        "2000",
        "a:b",
        "\0",
        "'",
    ]
)


@st.composite
def mutations(draw, original):
    """The bytes with a few stretches replaced."""
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        pieces = (
            st.binary(max_size=4) | ODD_TEXT.map(str.encode) | st.sampled_from(original.split())
        )
        data[start : start + draw(st.integers(0, 12))] = draw(pieces)
    return bytes(data)


def test_the_c_parsers_survive_libfuzzer(tmp_path):
    if not shutil.which("clang"):
        pytest.skip("libFuzzer needs clang")
    sources = [path for path in ROOT.glob("bench/**/*.c") if path.name != "main.c"]
    sources = [path for path in sources if path.parent.name not in ("agent", "tap", "no_efa")]
    flags = ["-g", "-D_GNU_SOURCE", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover"]
    compile_ = ["clang", *flags, f"-I{ROOT}/bench", ROOT / "tests/c/fuzz.c", *sources, "-lfabric"]
    subprocess.run(compile_, check=True, cwd=tmp_path)
    run = ["./a.out", f"-runs={100_000 * EFFORT}", "-max_len=1100", "-len_control=0"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-3000:]


@fuzzing
@given(mutations((ROOT / "configs/nightly-roce.toml").read_bytes()))
def test_a_damaged_config_is_read_or_refused(tmp_path, content):
    (path := tmp_path / "config.toml").write_bytes(content)
    with suppress(UsageError):
        assert isinstance(load_config(path), Settings)


PASTE = (
    b"fi_info:\n caps: [ FI_MSG, FI_RMA ]\n fi_ep_attr:\n  type: FI_EP_MSG\n  max_msg_size: 64\n"
)


@fuzzing
@given(
    mutations((ROOT / "tests/enodata-verbs.toml").read_bytes())
    | mutations(PASTE)
    | mutations((ROOT / "tests/fi_info-quoted.txt").read_bytes())
)
def test_damaged_hints_are_read_or_refused(tmp_path, content):
    (path := tmp_path / "hints").write_bytes(content)
    with suppress(UsageError):
        assert all(value.isprintable() for value in read_hints(path).fields.values())


FRAMES = b"\nhello 0 2\n42out 1 5\nhelloerr 1 2\nhiexit 1 1\n0"


@fuzzing
@given(mutations(FRAMES))
def test_damaged_frames_from_a_node_lose_it_with_a_reason(tmp_path, frames):
    (path := tmp_path / "frames").write_bytes(frames)
    with Node(NodeCommand("node", ["cat", str(path)])) as node:
        node.spawn(["true"])
        with pytest.raises(FabdiffError, match=r"node (was lost|did not start)"):
            wait_until([node], lambda: False, 60)


@fuzzing
@given(mutations(b"spawn 1 17\na/nowhere/none\0e\0input 1 2\nhiclose 1 0\nkill 1 0\nping 0 0\n"))
def test_damaged_frames_to_the_agent_end_it_cleanly(bench, tmp_path, frames):
    agent = bench.with_name("fabdiff-agent")
    done = subprocess.run(
        [agent],
        input=frames,
        capture_output=True,
        cwd=tmp_path,
        env={"PATH": str(tmp_path)},
        timeout=60,
    )
    assert done.returncode in (0, 1)


@fuzzing
@given(mutations(b'{"role":"client","status":"ok","messages":5,"series":[[1,2]],"meters":{}}\n'))
def test_a_damaged_record_is_read_or_named_as_missing(content):
    process = Process(None, 1)
    process.output, process.returncode = bytearray(content), 0
    if failures.read_record(process) is None:
        peer = failures.Ended("client", process, None, "lib")
        assert "no record" in failures.find_cause(peer, peer).reason


@fuzzing
@given(mutations(b"".join((EXAMPLE / "trials.jsonl").read_bytes().splitlines(keepends=True)[:3])))
def test_damaged_trials_are_read_or_refused(tmp_path, content):
    (tmp_path / "trials.jsonl").write_bytes(content)
    with suppress(UsageError):
        run = read_run(tmp_path, read_header(EXAMPLE))
        assert run.trials + run.unread_trials == len(
            {x.strip() for x in content.splitlines()} - {b""}
        )


@fuzzing
@given(mutations((ROOT / "tests/released/format-1/work/report.eml").read_bytes()))
def test_a_damaged_mail_is_opened_or_refused(tmp_path_factory, content):
    (mail := (scratch := tmp_path_factory.mktemp("mail")) / "a.eml").write_bytes(content)
    with suppress(UsageError):
        assert any(archive.unpack(mail, scratch / "unpacked").iterdir())


@pytest.fixture(scope="module")
def sysfs_dump(bench, tmp_path_factory):
    node = FakeNode(tmp_path_factory.mktemp("sysfs").resolve(), bench.with_name("fabdiff-agent"))
    node.add_cpus()
    node.add_intel(0x55)
    node.add_roce_nic()
    node.add_card(NIC)
    node.write("/sys/class/infiniband/mlx5_0/ports/1", {"hw_counters/out_of_buffer": 3})
    return placement.place_peers([node], Settings())["client"].tree._entries


class _Snapshot:
    name = "node"

    def __init__(self, entries):
        self.read_tree = lambda patterns: Tree(entries)


@fuzzing
@given(st.data())
def test_odd_sysfs_contents_still_place_the_peers(sysfs_dump, data):
    changed = data.draw(st.dictionaries(st.sampled_from(sorted(sysfs_dump)), ODD_TEXT, max_size=8))
    entries = sysfs_dump | {path: (sysfs_dump[path][0], t.encode()) for path, t in changed.items()}
    for one in placement.place_peers([_Snapshot(entries)], Settings()).values():
        assert one.cpus
        meters = Meters(one, Settings(events=["uncore_iio_1/event=1/"]), None)
        assert isinstance(meters.options("timing", uses_nic=True), list)
        record = (one.host(), nic.all_ports(one.tree), meters.watch)
        assert msgspec.json.decode(msgspec.json.encode(record))


@fuzzing
@given(st.text("ab/.:@ '\"~$1f-=\\\n", max_size=30))
def test_no_text_trips_the_anonymizer_or_keeps_a_host(text):
    header, words = read_header(EXAMPLE), f"{text} secret {text}"
    header.hosts[0].reached_as = "secret"
    header.command, header.on = ["fabdiff", *words.split(" "), "--on", words], f"ssh:{words}"
    header.hosts[0].peer_watches["client"].gaps["pcie"] = words
    assert b"secret" not in msgspec.json.encode(Anonymizer([header]).clean(header))
