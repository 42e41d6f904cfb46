"""Whole surveys of real releases: `ci/bench survey WHAT [N]`.

itself [RUNS]   2.6.0 against itself, and once with the fabdiff of RELEASED
upgrade         the system's libfabric against 2.6.0
agreement       the ratios of 30 cells in sweeps, and on starts of their own
planted [RUNS]  a 30% loss in one size of one workload on one provider
seeds           10,000 scenarios of 2.6.0 against itself
faults [RUNS]   the known faults that take a scenario or a mixed pair to find
"""

import json
import math
import random
import subprocess
import sys
import time
from itertools import count

from benchmarks.rig import open_rig, tally
from fabdiff.model.cells import Cell
from support.running import ROOT, Fabdiff, compile_c, trials_in

RELEASED = "a14bc90"
_ANY_ANSWER = (0, 1, 3, 4)
_SIZES = "--size=64,1k,4k,64k,1m"
_numbers = count()


def _out(rig):
    return rig.fabdiff.home / f"survey-{next(_numbers)}"


def _released(rig):
    (source := rig.fabdiff.home / "released").mkdir()
    files = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", source], input=files.stdout, check=True)
    (home := source / "home").mkdir()
    released = Fabdiff(home)
    released.env["PYTHONPATH"] = str(source / "harness")
    return released


def _against_itself(name, fabdiff, out):
    version = fabdiff.version("2.6.0")
    fabdiff("survey", version, version, "--dry-run")  # This compiles the benchmark.
    began = time.monotonic()
    survey = fabdiff.json("survey", version, version, "--out", out, expect=_ANY_ANSWER)["survey"]
    seconds = time.monotonic() - began

    def total(field):
        return sum(row.get(field, 0) for row in survey["coverage"])

    print(
        f"{name}: {survey['answer']} in {seconds:.0f} s, with {len(survey['findings'])} findings "
        f"and {len(survey['suspects'])} suspects. Of {total('planned') - total('unsupported')} "
        f"cells, {total('ruled_out')} rule out 25% and {total('small_loss_ruled_out')} 10%: "
        f"{60 * total('ruled_out') / seconds:.0f} a minute.",
        flush=True,
    )


def itself(rig, runs=10):
    _against_itself(RELEASED, _released(rig), _out(rig))
    for _ in range(runs):
        _against_itself("now", rig.fabdiff, _out(rig))


def _findings(rig, base, new, out):
    """Yield each finding as it is printed, with its seconds. Closing this ends the survey."""
    began = time.monotonic()
    with rig.fabdiff.start("survey", base, new, "--out", out) as survey:
        try:
            for line in survey.stderr:
                if line.startswith("Proven after"):
                    yield time.monotonic() - began, line.partition(": ")[2].strip()
        finally:
            survey.terminate()
            survey.communicate()


def upgrade(rig):
    base, new, out = rig.fabdiff.version("system"), rig.fabdiff.version("2.6.0"), _out(rig)
    rig.fabdiff("survey", base, new, "--dry-run")
    began = time.time()
    for seconds, finding in _findings(rig, base, new, out):
        print(f"{seconds:4.0f} s  {finding}", flush=True)
    header = json.loads((out / "run.json").read_text())
    planned = {
        Cell(one).id for one in header["cells"][: header["method"]["rules"]["planned_cells"]]
    }
    firsts = [one for one in trials_in(out) if one["cell"] in planned and not one["round"]]
    ends = [one["started"] + one["seconds"] for one in firsts if one["kind"] == "timing"]
    measured = len({one["cell"] for one in firsts})
    print(f"{measured} of {len(planned)} cells had a pair after {max(ends) - began:.0f} s.")


def _speeds(rig, base, new, provider, sweeps):
    flags = ("--workload=tagged-pingpong,tagged,read", _SIZES, "--wait=spin", "--window=4")
    flags += ("--duration=2ms", "--trials=16", "--stop-early=off", "--long=off", "--counting=off")
    # No gate can be a suspect at this margin, which would give a swept cell starts of its own.
    flags += ("--margin=1000%", f"--provider={provider}", f"--sweeps={sweeps}")
    for cell in rig.compare(new, *flags, base=base)["cells"]:
        yield (
            cell["label"],
            {"swept": cell["swept_pairs"]} | cell["metrics"][Cell(cell["cell"]).workload.speed],
        )


def agreement(rig):
    for old, new, provider in (("2.4.0", "2.5.1", "shm"), ("1.15.2", "2.6.0", "tcp+rxm")):
        versions = [rig.fabdiff.version(name, f"conda:{name}") for name in (old, new)]
        swept, apart = (dict(_speeds(rig, *versions, provider, way)) for way in ("on", "off"))
        print(f"{old} to {new}: the ratio in sweeps, and on starts of its own")
        for label, one in swept.items():
            other = apart[label]
            agree = one["low"] <= other["high"] and other["low"] <= one["high"]
            gap = abs(math.log(one["ratio"] / other["ratio"]))
            figures = (
                f"{m['ratio']:.3f} ({m['low']:.3f} to {m['high']:.3f})" for m in (one, other)
            )
            verdict = f"{gap:.1%}" if agree else f"{gap:.1%}, APART"
            print(f"  {label}, {one['swept']} pairs swept: {'; '.join(figures)}; {verdict}")


def planted(rig, runs=20):
    fabdiff, base = rig.fabdiff, rig.fabdiff.version("2.6.0")
    library = compile_c("in_one_cell", fabdiff.home, "-shared", "-fPIC")
    cells = [Cell(one["cell"]) for one in fabdiff.json("survey", base, base, "--dry-run")["cells"]]
    # A fast clock would change what the others do, and not only what they measure.
    places = {
        tuple(cell.values[axis] for axis in ("provider", "workload", "size"))
        for cell in cells
        if cell.workload.speed
        and not (cell.workload.goes_by_the_clock or cell.workload.ends_in_flight)
    }
    chosen = iter(random.Random(1).sample(sorted(places), runs))

    def run_once():
        provider, workload, size = next(chosen)
        words = f"--provider={provider} --workload={workload} --size={size}"
        variables = {"LD_PRELOAD": library, "PLANT_IN": words, "PLANT_LOSS_PERCENT": 30}
        new = fabdiff.version(f"planted-{next(_numbers)}", base, **variables)
        print(words, file=sys.stderr)
        for _, finding in _findings(rig, base, new, _out(rig)):
            is_it = finding.startswith(f"{provider} is slower (") and f" in {workload}, " in finding
            return "found" if is_it else finding
        return "missed"

    tally("a planted loss", runs, run_once)


def seeds(rig):
    version = rig.fabdiff.version("2.6.0")
    for providers, endpoint, trials in (
        ("shm,tcp", "rdm", 2000),
        ("tcp", "msg", 2000),
        ("tcp+rxm,udp+rxd,sockets", "rdm", 1000),
        ("sockets", "msg", 1000),
    ):
        flags = (f"--provider={providers}", f"--endpoint={endpoint}", f"--trials={trials}")
        flags += ("--workload=scenario", "--seed=1", "--budget=1h", "--out", _out(rig))
        print(rig.fabdiff("compare", version, version, *flags, expect=_ANY_ANSWER).stdout)


def faults(rig, runs=10):
    """Each survey is whole, and is ended once it has printed the finding."""
    for old, new, words in (
        ("conda:1.22.0", "conda:2.3.1", "tcp;ofi_rxm crashes in rxm_get_addr"),
        ("conda:1.15.2", "conda:1.22.0", "shm crashes in smr_ep_setopt"),
        ("system", "conda:2.6.0", "cannot talk over tcp;ofi_rxm"),
    ):

        def run_once(old=old, new=new, words=words):
            found = any(words in finding for _, finding in _findings(rig, old, new, _out(rig)))
            return "found" if found else "missed"

        tally(f"{old} to {new}, {words}", runs, run_once)


def main(what="itself", *numbers):
    with open_rig() as rig:
        parts = {
            part.__name__: part for part in (itself, upgrade, agreement, planted, seeds, faults)
        }
        parts[what](rig, *map(int, numbers))


if __name__ == "__main__":
    main(*sys.argv[1:])
