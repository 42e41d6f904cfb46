"""The migration from format 3, whose policy and rules followed from the flags of its run."""

from typing import Any

import msgspec

# The code knew these by the name of the workload.
_FLAGS_OF_FAILOVER = {"sleeps_briefly": True, "starts_processes": True}


class _Config(msgspec.Struct):
    exact: bool = False
    alongside: str | None = None


class _Survey(msgspec.Struct):
    by_release: list[str]
    large_loss: float
    planned: int
    tests: int


class _Method(msgspec.Struct):
    driver: str
    survey: _Survey | None = None


class _Catalogue(msgspec.Struct):
    workloads: list[dict[str, Any]]


class _Header(msgspec.Struct):
    """The migration reads these parts of run.json, and passes the rest on."""

    config: _Config
    method: _Method
    catalogue: _Catalogue
    benchmarks: list[str | None]
    mode: str = "compare"


def upgrade_header(content: dict[str, Any]) -> dict[str, Any]:
    old = msgspec.convert(content, _Header)
    config, driver, survey = old.config, old.method.driver, old.method.survey
    rules: dict[str, object] = {
        "is_paired": driver != "imported",
        "lends_pairs": driver != "program" and not (config.exact or config.alongside),
    }
    if survey:
        rules |= {"bound": survey.large_loss, "order": survey.by_release, "tests": survey.tests}
        rules |= {"planned_cells": survey.planned, "has_probes": True, "is_brief": True}
    added = {
        "policy": "exact" if config.exact else "survey" if survey else old.mode,
        "kinds": ["exact"] if config.exact else ["timing", "long", "counting"],
        "repeats_failures": old.mode == "compare" and not survey,
        "rules": rules,
    }
    workloads = [
        workload | _FLAGS_OF_FAILOVER if workload.get("name") == "failover" else workload
        for workload in old.catalogue.workloads
    ]
    return content | {
        "format": 4,
        "method": content["method"] | added,
        "catalogue": content["catalogue"] | {"workloads": workloads},
        # One digest covered all the code, so any change of it concerned every workload.
        "benchmarks": [{"shared": digest} for digest in old.benchmarks],
    }
