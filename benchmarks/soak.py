"""Whether a long matrix whose peers are killed at random loses or leaks anything.

`ci/bench soak MINUTES`
"""

import re
import sys
from collections import Counter

from benchmarks.rig import open_rig
from support.soak import run_soak

if __name__ == "__main__":
    with open_rig() as rig:
        soak = run_soak(rig.fabdiff, rig.plain, rig.fabdiff.home, 60 * int(sys.argv[1]))
    print(Counter(trial["status"] for trial in soak.trials), f"after {soak.kills} kills")
    print(Counter(re.sub(r"\d+", "N", trial.get("reason", "")) for trial in soak.trials))
    print(f"exit code {soak.exit_code}: {soak.report.splitlines()[-1]}")
    print(f"lost: {soak.lost_trials()}; leaked: {soak.leaked_processes()}, {soak.leaked_files()}")
    for tenth in range(10):
        part = soak.samples[len(soak.samples) * tenth // 10 : len(soak.samples) * (tenth + 1) // 10]
        print(
            "at most {:.1f} MB, {} descriptors, {} in the agent".format(
                *map(max, zip(*part, strict=True))
            )
        )
