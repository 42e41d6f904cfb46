"""How often a triage offers a workaround for a planted loss that no variable touches."""

import functools
import itertools

from benchmarks.rig import PINGPONG, open_rig, tally

RUNS, PERCENT = 10, 25


def offered(rig, runs, provider):
    run, flags = next(runs), (f"--provider={provider}", "--gate=latency_p50_us", "--long=off")
    rig.fabdiff(
        "compare", rig.plain, rig.slower(PERCENT), *PINGPONG, *flags, "--out", run, expect=1
    )
    (finding,) = rig.fabdiff.json("triage", run, expect=(0, 4))["findings"]
    if finding["remedy"]:
        return str(finding["remedy"]["env"])
    return (
        f"none of {len(finding['tried'])}" if finding["tried_all"] else finding["reasons"]["remedy"]
    )


def main():
    with open_rig() as rig:
        runs = (rig.fabdiff.home / f"triaged-{number}" for number in itertools.count())
        for provider in ("shm", "tcp"):
            tally(provider, RUNS, functools.partial(offered, rig, runs, provider))


if __name__ == "__main__":
    main()
