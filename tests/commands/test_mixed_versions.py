"""Surveys of real releases that cannot talk, or that give an application something else."""

import json

from support.running import SOURCES

# With this gate the survey's own cell takes one pair, whatever the machine's speed.
ONLY_WORKING = ("--workload=pingpong", "--gate=works", "--size=64", "--wait=yield", "--long=off")
ONLY_WORKING += ("--budget=1h",)


def ways_of(survey):
    return {(way["client"], way["server"]): way["works"] for way in survey["mixed"]}


def test_rxm_releases_that_cannot_exchange_tagged_messages_are_a_no(fabdiff, out):
    old, new = fabdiff.version("system"), fabdiff.version("2.6.0")
    flags = ("--provider=tcp+rxm", *ONLY_WORKING, "--timeout=10s", "--out", out)
    text = " ".join(fabdiff("survey", old, new, *flags, expect=3).stdout.split())
    assert "No. 1. old and new cannot talk over tcp;ofi_rxm" in text
    assert "upgrade all nodes together" in text
    survey = json.loads(fabdiff("report", out, "--format=json").stdout)["survey"]
    assert ways_of(survey) == {(old, new): False, (new, old): False}
    assert all("tagged" in cell for way in survey["mixed"] for cell in way["cells"])
    assert "cannot talk, either way" in fabdiff("report", out, "--format=markdown").stdout


def test_shm_releases_that_cannot_talk_are_told_and_pass(fabdiff, out):
    flags = ("--provider=shm", *ONLY_WORKING, "--out", out)
    survey = fabdiff.json("survey", "conda:2.5.1", SOURCES["2.6.0"], *flags)["survey"]
    assert list(ways_of(survey).values()) == [False, False]
    assert (survey["answer"], survey["findings"]) == ("yes", [])
    assert "Old and new cannot talk on shm (rdm)." in fabdiff("report", out).stdout


def test_another_provider_for_the_same_hints_is_told_and_does_not_fail(fabdiff, tmp_path, out):
    (config := tmp_path / "unmixed.toml").write_text(
        '[[exclude]]\non_base = ["client", "server"]\n'
    )
    old, new = fabdiff.version("system"), fabdiff.version("2.6.0")
    flags = ("--config", config, "--provider=tcp", "--endpoint=rdm", *ONLY_WORKING, "--out", out)
    text = " ".join(fabdiff("survey", old, new, *flags, "--timeout=10s").stdout.split())
    assert "Asked for tcp rdm: provider is tcp, was tcp;ofi_rxm; ep_attr.protocol is " in text


def test_hints_that_only_the_new_version_refuses_are_a_no(fabdiff, plain, tmp_path, out):
    (hints := tmp_path / "hints.toml").write_text(
        'ep_attr.type = "FI_EP_RDM"\nfabric_attr.prov_name = "shm"\ncaps = ["FI_TAGGED"]\n'
    )
    new = fabdiff.version("no-shm", plain, FI_PROVIDER="^shm")
    flags = ("--hints", hints, *ONLY_WORKING, "--out", out)
    survey = fabdiff.json("survey", plain, new, *flags, expect=3)["survey"]
    own = [one for one in survey["getinfo"] if one["hints"] == "own"]
    assert [(one["provider"], one["refused"]) for one in own] == [("shm", "No data available")]
