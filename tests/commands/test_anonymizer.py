"""Each stored field declares its privacy, and what is not known to be safe is withheld."""

import json
import shutil
import tarfile

import msgspec
import pytest

from fabdiff.analysis.result import Result
from fabdiff.commands.bisect.directory import State
from fabdiff.commands.doctor.bundle import Bundle
from fabdiff.commands.history.result import HistoryResult
from fabdiff.commands.hunt.result import HuntResult
from fabdiff.commands.nightly.result import NightResult
from fabdiff.commands.report.anonymizer import WITHHELD, Anonymizer
from fabdiff.model.privacy import Name, Public, undeclared
from fabdiff.model.run import Header
from fabdiff.model.summary import Summary
from fabdiff.model.trial import Trial
from fabdiff.store.directory import read_header, read_trials
from support.running import EXAMPLE, ROOT, altered_example

# All that can leave the machine lies below these.
STORED = (Header, Trial, Summary, Result, HuntResult, State, HistoryResult, NightResult, Bundle)


def test_every_stored_text_declares_its_privacy():
    fields = sorted({field for record in STORED for field in undeclared(record)})
    assert not fields, f"Use a type of model/privacy.py in place of str in: {', '.join(fields)}"


class Added(msgspec.Struct):
    words: list[str]
    by_word: dict[str, int]
    declared: dict[Public, tuple[Name | None, int]]
    number: int = 1


def test_a_text_that_declares_nothing_is_withheld_and_named():
    cleaned = Anonymizer([]).clean(Added(["secret"], {"secret": 1}, {"a": ("b", 2)}))
    assert cleaned == Added([WITHHELD], {WITHHELD: 1}, {"a": ("b", 2)})
    assert [name.rpartition(".")[2] for name in undeclared(Added)] == ["words", "by_word"]


@pytest.mark.parametrize("name", ["run", "lab", "hunt", "bisect", "nights"])
def test_a_released_result_loses_no_field_to_a_missing_rule(fabdiff, tmp_path, name):
    run = shutil.copytree(ROOT / "tests/released/format-1/work" / name, tmp_path / name)
    packed, clean = tmp_path / "packed", tmp_path / "clean"
    for size in ("1m", "6k"):
        flags = ("--format=archive", "--max-size", size, "--no-anonymize")
        fabdiff("report", run, *flags, "--out", packed)
        fabdiff("report", packed, "--format=archive", "--out", clean)
        with tarfile.open(clean) as tar:
            assert not [m.name for m in tar if WITHHELD.encode() in tar.extractfile(m).read()]


def test_only_libfabrics_own_variables_stay_and_only_with_plain_values():
    header = read_header(EXAMPLE)
    setup = header.versions["1.6.1"]
    setup.parameters |= {"FI_VERBS_AUTH_KEY": None, "FI_VERBS_IFACE": None}
    env = {"FI_SITE": "1", "FI_VERBS_AUTH_KEY": "1234567", "FI_VERBS_IFACE": "physics0"}
    setup.inherited = env | {"FI_VERBS_INLINE_SIZE": "128"}
    assert Anonymizer([header]).clean(setup).inherited == {
        "VARIABLE_1": "value-1",
        "FI_VERBS_AUTH_KEY": "value-2",
        "FI_VERBS_IFACE": "value-3",
        "FI_VERBS_INLINE_SIZE": "128",
    }


def test_a_configs_own_tables_and_unknown_flags_are_left_out(fabdiff, tmp_path):
    def add_secrets(header):
        header["command"] += ["--unknown-flag=secret", "secret"]
        header["config"]["expect"] = [{"cells": {}, "reason": "secret"}]
        header["config"]["versions"] = {"x": {"source": "system", "env": {"A": "secret"}}}

    header = read_header(altered_example(tmp_path, add_secrets))
    assert b"secret" not in msgspec.json.encode(Anonymizer([header]).clean(header))


LOG = "libfabric:core:core:fi_getinfo():9<warn>"


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        (f"{LOG} mlx5_0: ibv_reg_mr: -12 (ENOMEM) on ipv6, in libtcp-fi.so", None),
        (f"{LOG} hints.caps of zeus.local", f"{LOG} hints.caps of host-1"),
        (f"{LOG} read string var iface=a b", f"{LOG} read string var iface=(withheld)"),
        (f"{LOG} cannot connect to zeus", f"{LOG} cannot connect to word-1"),
        (f"{LOG} zeus:4711 refused a1b2c3d4e5f6g7", f"{LOG} word-1:4711 refused word-2"),
        (f"{LOG} at fi_sockaddr_in://1.2.3.4:5", f"{LOG} at fi_sockaddr_in://address-1"),
        ("daq: src/cq.c:7: get: Assertion `cq' failed.", "cq.c:7: get: Assertion `cq' failed."),
        ("    #1 0x4f in cq_read /home/me/cq.c:7:3", "#1 cq_read at cq.c:7"),
        ("/home/me/daq(main+0x1f)[0x55]", "(main+0x1f)"),
        ("#1 hunter2", "(other output is withheld)"),
    ],
)
def test_of_what_was_printed_only_stacks_and_log_lines_stay(printed, kept):
    trial = msgspec.structs.replace(next(read_trials(EXAMPLE)), output=printed)
    once = Anonymizer([]).clean(trial)
    assert once.output == Anonymizer([]).clean(once).output == (kept or printed)


def test_a_version_that_was_named_after_a_private_path_is_renamed(fabdiff, tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-1/work/run", tmp_path / "run")
    header = json.loads((run / "run.json").read_text())
    for name, setup in header["versions"].items():
        setup["version"]["source"] = f"/opt/{name}"
    (run / "run.json").write_text(json.dumps(header))
    text = fabdiff("report", run, "--format=markdown").stdout
    assert "unbuffered" not in text
    assert "compared version-1 with old" in text


def test_an_archive_still_shows_a_trial_that_was_cut_short(fabdiff, tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-1/work/run", tmp_path / "run")
    with (run / "trials.jsonl").open("a") as trials:
        trials.write('{"cell":"secret')
    fabdiff("report", run, "--format=archive", "--out", tmp_path / "packed")
    result = json.loads(fabdiff("report", tmp_path / "packed", "--format=json").stdout)
    assert result["unread_trials"] == 1
