"""The parsers that we wrote, on generated input: a result or a clear refusal, and nothing else.

`FABDIFF_FUZZ=100 pytest tests/test_fuzz.py` tries a hundred times as much.
"""

import inspect
import json
import math
import os
import re
import shutil
import subprocess
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.metrics import reader_of
from fabdiff.analysis.samples import RunSamples, read_run
from fabdiff.analysis.scenario_result import Program as Scenario
from fabdiff.base.errors import FabdiffError, NotMeasuredError, UsageError
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.commands.triage import c_scenario
from fabdiff.drivers.native import callgrind, massif, memcheck, perf, reach
from fabdiff.drivers.native.arguments import meter_options
from fabdiff.drivers.native.failures import Ended, find_cause
from fabdiff.drivers.native.messages import Messages
from fabdiff.drivers.program import witnesses
from fabdiff.model.catalogue import Layout
from fabdiff.model.metrics import Formula, Metric
from fabdiff.model.profile import Profile, Tallies
from fabdiff.model.program import Program
from fabdiff.model.program_rows import as_rows, named_as_planned
from fabdiff.model.settings import Settings
from fabdiff.model.trial import MemoryFault, RankRecord, Row
from fabdiff.nodes import placement
from fabdiff.nodes.agent import Node, NodeCommand, Process, wait_until
from fabdiff.nodes.hardware import nic
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot
from fabdiff.nodes.meters import Meters
from fabdiff.store import archive
from fabdiff.store.config import load_config
from fabdiff.store.directory import read_header
from fabdiff.store.hints_file import read_hints
from fabdiff.versions import debug_info
from fabdiff.versions.diffs import FileDiff
from support import tool_outputs
from support.made_up import NEW, as_header, as_trial, header_of, samples_of, trial_of
from support.outputs import SAMPLES, judged
from support.running import C_FIXTURES, CMAKE_UNOPTIMISED, DATA, EXAMPLE, ROOT, cmake_build
from support.sysfs import NIC, FakeNode, spec_of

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
    sanitizers = "-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover"
    options = ("-DCMAKE_C_COMPILER=clang", f"-DCMAKE_C_FLAGS={sanitizers}", CMAKE_UNOPTIMISED)
    core = cmake_build("fuzz", *options, target="core").with_name("libcore.a")
    flags = ["-g", "-D_GNU_SOURCE", "-fsanitize=fuzzer,address,undefined", f"-I{ROOT}/bench"]
    subprocess.run(
        ["clang", *flags, C_FIXTURES / "fuzz.c", core, "-lfabric"], check=True, cwd=tmp_path
    )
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
    mutations((DATA / "enodata-verbs.toml").read_bytes())
    | mutations(PASTE)
    | mutations((DATA / "fi_info-quoted.txt").read_bytes())
)
def test_damaged_hints_are_read_or_refused(tmp_path, content):
    (path := tmp_path / "hints").write_bytes(content)
    with suppress(UsageError):
        assert all(value.isprintable() for value in read_hints(path).fields.values())


LINES = (
    b'noise\n{"protocol":2,"type":"listening","port":1}\n'
    b'{"protocol":2,"type":"record","status":"ok","messages":5,"series":[[1,2]],"meters":{}}\n'
)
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
@given(mutations(LINES))
def test_damaged_messages_are_read_or_the_record_is_named_as_missing(content):
    process = Process(None, 1)
    process.output, process.returncode = bytearray(content), 0
    if Messages(process).latest(RankRecord) is None:
        ranks = [Ended(name, process, None, "lib") for name in ("client", "server")]
        assert "no record" in find_cause(ranks).reason


PART = b"""part: 1
events: Ir Ge sysCount sysTime
ob=(1) /lib/libfabric.so.1
fl=(1) /build/prov/shm/smr.c
fn=(1) smr_send'main
12 30 1
14 5
cob=(2) /lib/libc.so.6
cfi=(2) ???
cfn=(2) syscall'smr_send'main
calls=3 0
14 9 0 3 1

ob=(2)
fl=(2)
fn=(2)
0 9 0 3 1
"""


@fuzzing
@given(mutations(PART), st.integers(0, 7))
def test_damaged_output_of_callgrind_gives_counts_that_can_be_stored_or_a_refusal(part, place):
    assert callgrind.read([(PART * 8).decode()], keeps_lines=True)[0].windows[0].instructions == 44
    output = b"".join(part if n == place else PART for n in range(8)).decode(errors="replace")
    with suppress(ValueError):
        counts = msgspec.json.encode(callgrind.read([output], keeps_lines=True))
        assert msgspec.json.Decoder(tuple[Tallies, Profile]).decode(counts)


SAMPLE = b"""cpu-clock:
\tffffffff81000000 __x64_sys_sendto+0x20 ([kernel.kallsyms])
\t 10b0 __libc_send+0x10 (/lib/libc.so.6)
\t 2fe0 xnet_send.part.0+0xe0 (/lib/libfabric.so.1)
\t 4000 [unknown] (/bin/fabdiff-bench)
"""


class _NoAddr2line:
    def run(self, argv):
        return Process(None, 1)


@fuzzing
@given(mutations(SAMPLE))
def test_damaged_output_of_perf_gives_a_profile_that_can_be_stored(sample):
    samples = perf.Samples()
    samples.add([SAMPLE.decode(), sample.decode(errors="replace")])
    stored = msgspec.json.encode(samples.profile(_NoAddr2line(), 1000))
    assert "xnet_send" in {one.name for one in msgspec.json.decode(stored, type=Profile).functions}


PEAK = b"""heap_tree=peak
n2: 9000 (page allocation syscalls) mmap/mremap/brk, --alloc-fns, etc.
 n1: 8000 0x4A1: mmap (mmap64.c:58)
  n1: 8000 0x4B2: ofi_bufpool_grow (util_buf.c:140)
   n0: 8000 0x4C3: rxm_prepost_recv (rxm_cq.c:1800)
 n0: 1000 0x401: _dl_map_object (dl-load.c:2249)
"""


@fuzzing
@given(mutations(PEAK))
def test_damaged_output_of_massif_gives_sizes_that_can_be_stored(peak):
    assert massif.mapped_in([PEAK.decode()]) == {"a pool of rxm_prepost_recv": 8000}
    mapped = massif.mapped_in([peak.decode(errors="replace")])
    assert msgspec.json.decode(msgspec.json.encode(mapped), type=dict[str, int]) == mapped


LISTING = b"""3 ranks, FI_MSG, FI_TAGGED, FI_RMA, manual progress
rank 1: fi_tsenddata of 4096 B to rank 0, 20 times
rank 0: fi_trecv of 4096 B in 2 iovs from rank 1, 20 times, late
rank 2: fi_write of 64 B to rank 1
rank 0: fi_av_remove, fi_av_insert of rank 2
every rank: waits until all is done"""


def c_source_of(listing):
    setup, *calls = listing.decode(errors="replace").split("\n")
    script = c_scenario.Script(
        Scenario(keep="all", setup=setup, calls=calls, is_smallest=True), is_rdm=True
    )
    values = [str(value) for value in script.definitions().values() if value]
    return " ".join([*script.calls, *script.hints(), *values])


@fuzzing
@given(mutations(LISTING))
def test_no_text_of_a_damaged_scenario_reaches_its_c_source(listing):
    own_words = set(re.findall(r"[A-Za-z_]+", inspect.getsource(c_scenario))) - {"None"}
    assert "fi_tsenddata" in c_source_of(LISTING)
    with suppress(FabdiffError):
        source = c_source_of(listing)
        assert re.fullmatch(r"[\w (){}\[\].,;&|*+=>-]*", source, re.ASCII)
        others = set(re.findall(r"[A-Za-z_]+", source)) - own_words
        assert all(re.fullmatch(r"fi_t?(send|recv|inject)(data)?", word) for word in others)


@fuzzing
@given(mutations(tool_outputs.C_SOURCE.encode()))
def test_a_damaged_source_has_changed_lines_in_its_changed_functions(content):
    diff = FileDiff("x.c", tool_outputs.C_SOURCE, content.decode(errors="replace"))
    assert not diff.changes_declarations or any(diff.changed)
    for source, functions, lines in zip(diff.sources, diff.functions, diff.changed, strict=True):
        assert all(one.name in source.lines[one.lines[0]] for one in functions)
        assert all(source.statement_up_to(line)[0] == line for line in lines)


@fuzzing
@given(mutations(tool_outputs.LINE_TABLE.encode()), mutations(tool_outputs.STRUCTURE.encode()))
def test_damaged_output_of_readelf_and_pahole_gives_only_what_was_asked_for(table, listing):
    found = debug_info.statements_in(table.decode(errors="replace"), "lib", ["include/ofi.h"])
    assert {one.file for one in found} <= {"include/ofi.h"}
    assert all(one.is_like(one) for one in debug_info.layouts_in(listing.decode(errors="replace")))


@fuzzing
@given(mutations(tool_outputs.MEMCHECK_ERROR.encode()), mutations(b"\nreached traffic 0\n"))
def test_damaged_output_of_memcheck_and_breakpoints_can_be_stored_or_is_refused(error, hits):
    assert next(memcheck.faults_in(tool_outputs.MEMCHECK_ERROR, "client")).blocks == 2
    with suppress(ValueError):
        faults = list(memcheck.faults_in(error.decode(errors="replace"), "client"))
        assert msgspec.json.decode(msgspec.json.encode(faults), type=list[MemoryFault]) == faults
    assert {hit.point for hit in reach.hits_in([hits], ["point"])} <= {"point"}


@fuzzing
@given(st.one_of(mutations(text.encode()) for text, _ in SAMPLES.values()))
def test_a_programs_damaged_output_gives_rows_that_can_be_stored(content):
    for metrics in ([], [r"figure=(\S+)$", r"sized=^(?P<size>\S+) +(\S+)", "gbit:less"]):
        output = Program(run="", metrics=metrics).read([content.decode(errors="replace")])
        rows = list(as_rows(named_as_planned(output.readings, Layout())))
        assert msgspec.json.decode(msgspec.json.encode(rows), type=list[Row]) == rows


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | ODD_TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["value", "unit", "size", "test", "t_us", "bw", "better", "name", "context"]
            )
            | st.just("benchmarks")
            | ODD_TEXT,
            inner,
            max_size=4,
        )
    ),
)


@fuzzing
@given(
    st.one_of(
        *(st.tuples(st.just(text), mutations(text.encode())) for text, _ in SAMPLES.values()),
        st.tuples(*[ANY_JSON.map(lambda value: json.dumps({"t_us": 1, "x": value}))] * 2),
        ANY_JSON.map(lambda value: (json.dumps(value),) * 2),
    )
)
def test_damaged_saved_output_is_judged_or_refused(sides):
    for base, new in (sides, sides[::-1]):
        with suppress(UsageError):
            assert judged(base, new).cells


@fuzzing
@given(
    mutations(b"role client\napi 65541\nmessages 5\nsend 5\nuser_ns 1\nsize:8 5\nqp:timeout 1\n")
)
def test_a_damaged_witness_gives_a_record_that_can_be_stored(content):
    everyone = [witnesses.Report(content)]
    record = witnesses.record_of("client", None, everyone, 1, counting=True)
    assert msgspec.json.decode(msgspec.json.encode(record), type=RankRecord) == record


@fuzzing
@given(mutations(b"min(1, per_second(sent * 2.5 - (cpu_ns + axis_size)) / per_message(messages))"))
def test_a_damaged_formula_gives_a_figure_a_gap_or_a_refusal(content):
    metric = Metric("m", "", formulas=(Formula("stream", content.decode(errors="replace")),))
    run, trial = samples_of(header_of([{}])), as_trial(trial_of({}, NEW, 0))
    with suppress(UsageError, NotMeasuredError), run.checking(trial):
        assert 0 <= reader_of(metric)(run.counts_of(trial)) < math.inf


@fuzzing
@given(mutations(msgspec.json.encode(as_header(header_of([{"workload": "fanin"}])))))
def test_a_damaged_header_is_judged_or_refused(tmp_path, content):
    (tmp_path / "run.json").write_bytes(content)
    with suppress(UsageError):
        assert judge_run(RunSamples(read_header(tmp_path))).cells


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
    return placement.place_ranks([node], spec_of())["client"].sysfs._entries


class _Snapshot:
    name = "node"

    def __init__(self, entries):
        self.read_files = lambda patterns: SysfsSnapshot(entries)


@fuzzing
@given(st.data())
def test_odd_sysfs_contents_still_place_the_peers(sysfs_dump, data):
    changed = data.draw(st.dictionaries(st.sampled_from(sorted(sysfs_dump)), ODD_TEXT, max_size=8))
    entries = sysfs_dump | {path: (sysfs_dump[path][0], t.encode()) for path, t in changed.items()}
    for one in placement.place_ranks([_Snapshot(entries)], spec_of(), 3).values():
        assert one.cpus
        meters = Meters(one, spec_of(events=["uncore_iio_1/event=1/"]))
        assert isinstance(meter_options(meters, "timing", uses_nic=True), list)
        record = (one.host(), nic.all_ports(one.sysfs), meters.watch)
        assert msgspec.json.decode(msgspec.json.encode(record))


@fuzzing
@given(st.text("ab/.:@ '\"~$1f-=\\\n", max_size=30))
def test_no_text_trips_the_anonymizer_or_keeps_a_host(text):
    header, words = read_header(EXAMPLE), f"{text} secret {text}"
    header.hosts[0].reached_as = "secret"
    header.command, header.on = ["fabdiff", *words.split(" "), "--on", words], f"ssh:{words}"
    header.hosts[0].peer_watches["client"].gaps["pcie"] = words
    assert b"secret" not in msgspec.json.encode(Anonymizer([header]).clean(header))
