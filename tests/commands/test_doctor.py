"""`fabdiff doctor`: the node's checks, and hints that fi_getinfo refuses."""

import contextlib
import os
import resource
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fabdiff.base.errors import UsageError
from fabdiff.commands.doctor.node import check_node
from fabdiff.nodes.placement import place_ranks
from fabdiff.store.hints_file import read_hints
from support.running import DATA
from support.sysfs import spec_of

ENODATA = DATA / "enodata-verbs.toml"
TCP = 'caps = ["FI_MSG"]\n[fabric_attr]\nprov_name = "tcp"\n[ep_attr]\ntype = "FI_EP_MSG"\n'
without_rdma = pytest.mark.skipif(
    bool(list(Path("/sys/class/infiniband").glob("*"))), reason="has a NIC"
)


@pytest.fixture
def examine(fabdiff, plain, tmp_path):
    def run(text, expect, version=plain):
        (hints := tmp_path / "hints").write_text(text)
        (finding,) = fabdiff.json("doctor", version, "--hints", hints, expect=expect)["findings"]
        return finding

    return run


def test_a_node_is_checked_with_the_limits_that_its_peers_get(fabdiff, plain):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    findings = {
        f["check"]: f
        for f in fabdiff.json("doctor", plain, "--provider=shm", expect=1, preexec_fn=lower_limit)[
            "findings"
        ]
    }
    assert findings.keys() >= {"devices", "locked memory", "counters", "governor", "placement"}
    assert (findings["descriptors"]["ok"], findings["descriptors"]["text"]) == (
        False,
        "peers may open 200",
    )
    assert "tcp;ofi_rxm" in findings[f"providers of {plain}"]["text"]
    assert all(finding["ok"] or finding["fix"] for finding in findings.values())


@without_rdma
@pytest.mark.parametrize(
    "flag", ["--provider=verbs", f"--hints={ENODATA}"], ids=["provider", "hints"]
)
def test_asking_for_verbs_with_no_device_says_that(fabdiff, plain, flag):
    assert "no active RDMA device" in " ".join(
        fabdiff("doctor", plain, flag, expect=1).stdout.split()
    )


def test_each_fault_of_a_node_is_found(node):
    node.add_roce_nic()
    node.add_intel(0x6A)
    node.write(
        "/proc/self",
        {
            "status": "Cpus_allowed_list:\t1\nCapEff:\t0",
            "limits": "Max locked memory  65536  65536",
        },
    )
    node.write("/proc/sys/kernel", {"perf_event_paranoid": 2})
    node.write("/sys/devices/system/cpu/cpu1/cpufreq", {"scaling_governor": "powersave"})
    node.write("/sys/class/infiniband/mlx5_0/ports/1", {"gids/3": "::"})
    stations = list(place_ranks([node], spec_of()).values())
    problems = [finding for finding in check_node(stations, needs_rdma=True) if not finding.ok]
    assert [p.check for p in problems] == [
        "GID",
        "locked memory",
        "counters",
        "governor",
        "load",
        *3 * ["placement"],
    ]
    assert all(problem.fix for problem in problems)


def test_only_the_hints_in_the_way_are_named(examine):
    text = (
        TCP.replace('"FI_MSG"', '"FI_MSG", "fi_multicast"')
        + '[tx_attr]\ninject_size = "64 MiB"\nsize = 8'
    )
    finding = examine(text, 1)
    assert "No data available" in finding["text"]
    assert finding["fix"] == "drop FI_MULTICAST from caps, and leave tx_attr.inject_size unset"
    assert examine(TCP + "[tx_attr]\nsize = 8", 0)["ok"]


def test_pasted_fi_info_output_is_read_even_quoted_in_a_mail(fabdiff, examine):
    argv = ["fi_info", "-v", "-p", "tcp", "-t", "FI_EP_MSG", "-d", "lo"]
    pasted = "".join(
        f"> {line.strip()}\r\n" for line in subprocess.check_output(argv, text=True).splitlines()
    )
    system = fabdiff.version("system")
    assert examine(pasted, 0, system)["ok"]
    greedy = pasted.replace("inject_size: ", "inject_size: 9999")
    assert examine(greedy, 1, system)["fix"] == "leave tx_attr.inject_size unset"


@pytest.mark.parametrize("label", ["0: ", "cn1: ", "[1,0]<stdout>:", ""])
def test_a_paste_from_many_nodes_gives_the_first_nodes_hints(tmp_path, label):
    text = (DATA / "fi_info-quoted.txt").read_text().replace("> 0: ", f"> {label}")
    other = "> 1:     caps: [ FI_TAGGED ]\n" if label else ""
    (path := tmp_path / "paste").write_text(text.replace("fi_info:\n", f"fi_info:\n{other}"))
    fields = read_hints(path).fields
    assert fields.items() >= {"fabric_attr.prov_name": "verbs", "ep_attr.type": "FI_EP_MSG"}.items()
    assert fields["caps"] == "FI_MSG,FI_RMA,FI_LOCAL_COMM,FI_REMOTE_COMM"
    assert fields["tx_attr.msg_order"] == "FI_ORDER_RAW,FI_ORDER_WAW,FI_ORDER_SAS"


def test_fi_info_without_v_gives_its_provider_and_endpoint():
    fields = read_hints(DATA / "saved-output/fi_info-short/paste.txt").fields
    wanted = {"fabric_attr.prov_name": "tcp;ofi_rxm", "ep_attr.type": "FI_EP_RDM"}
    assert fields.items() >= wanted.items()


def test_a_paste_from_a_newer_api_is_tried_at_the_versions_own(fabdiff, examine):
    text = (DATA / "saved-output/fi_info-newer-api/paste.txt").read_text()
    old = fabdiff.version("1.11.0")
    assert "the paste is from API 1.22, which 1.11.0 lacks" in examine(text, 0, old)["text"]
    assert "newer version" in examine('api = "1.22"\ncaps = ["FI_MSG"]', 1, old)["fix"]


def test_a_pasted_address_is_not_asked_for(examine):
    text = (DATA / "fi_info-quoted.txt").read_text().replace("verbs", "sockets")
    assert examine(text, 0)["ok"]


@pytest.mark.parametrize(
    ("release", "caps"), [("1.11.0", "FI_LOCAL_COMM, FI_REMOTE_COMM"), ("2.6.0", "FI_REMOTE_COMM")]
)
def test_a_provider_that_exists_is_never_called_missing(fabdiff, examine, release, caps):
    hints = (DATA / "shm-remote-comm.toml").read_text()
    assert examine(hints, 1, fabdiff.version(release))["fix"] == f"drop {caps} from caps"
    for cap in caps.split(", "):
        hints = hints.replace(f', "{cap}"', "")
    assert examine(hints, 0, release)["ok"]


def test_other_load_is_a_problem_and_a_missing_pmu_is_told(fabdiff, plain):
    cpu = max(os.sched_getaffinity(0))
    with subprocess.Popen(["taskset", "-c", str(cpu), "sh", "-c", "while :; do :; done"]) as busy:
        try:
            findings = fabdiff.json(
                "doctor", plain, "--provider=shm", f"--cpus={cpu}:{cpu}", expect=1
            )["findings"]
        finally:
            busy.kill()
    load, counters = (next(f for f in findings if f["check"] == c) for c in ("load", "counters"))
    assert (load["ok"], load["text"].startswith(f"CPU {cpu} is ")) == (False, True)
    has_pmu = any(Path("/sys/bus/event_source/devices").glob("cpu*"))
    assert has_pmu or counters["text"].startswith("this node has no core or PCIe PMU")


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("FI_MSGG", "did you mean FI_MSG?"),
        ("FI_VARIABLE_MSG", "libfabric dropped FI_VARIABLE_MSG after 1.20"),
        ("FI_EP_RDM", "is for another field"),
    ],
)
def test_a_typo_is_told_from_a_name_that_a_release_dropped(examine, name, fix):
    finding = examine(f'caps = "FI_RMA | {name}"', 1)
    assert f'no value "{name}"' in finding["text"]
    assert fix in finding["fix"]


@pytest.mark.parametrize(
    ("paste", "fields"),
    [
        ("caps: [ FI_MSG, FI_RMA, FI_REM", {"caps": "FI_MSG,FI_RMA"}),
        ("caps: [ FI_MSG, FI_RMA", {"caps": "FI_MSG,FI_RMA"}),
        ("caps: [ FI_MSG, ... ]\n...\nmode: [ ]", {"caps": "FI_MSG", "mode": ""}),
        ("> caps: [ FI_MSG,\n> FI_RMA\n> ]\n> mode: [  ]", {"caps": "FI_MSG,FI_RMA", "mode": ""}),
        ("size: 8\nfi_ep_attr:\n  type: FI_EP_RDM\n", {"ep_attr.type": "FI_EP_RDM"}),
        ("caps: [ FI_MSG ]\nfi_ep_attr:\n  type: FI_EP_R", {"caps": "FI_MSG"}),
    ],
)
def test_a_paste_that_was_cut_short_or_wrapped_gives_what_is_whole(tmp_path, paste, fields):
    (path := tmp_path / "paste").write_text(paste)
    assert read_hints(path).fields == fields


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[ep_atr]\ntype = 'FI_EP_MSG'", 'Did you mean "ep_attr.type"?'),
        ("api = 1.10\ncaps = []", "quote it"),
        ("[tx_attr]\nsize = 'many'", "not a number"),
        ("# nothing", "no hints"),
    ],
)
def test_bad_hints_exit_2(fabdiff, plain, tmp_path, text, words):
    (hints := tmp_path / "hints.toml").write_text(text)
    assert words in fabdiff.refuses("doctor", plain, "--hints", hints)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                "fi_info:",
                "fi_ep_attr:",
                "FI_",
                "...",
                ">",
                "caps",
                "\n",
                "[",
                "]",
                ":",
                "=",
                '"',
                "a",
                "\0",
            ]
        )
        | st.text(max_size=3)
    )
)
def test_no_hints_file_raises_anything_but_a_usage_error(tmp_path, pieces):
    (path := tmp_path / "hints").write_text("".join(pieces))
    with contextlib.suppress(UsageError):
        assert read_hints(path).fields
