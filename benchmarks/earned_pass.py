"""How often, and how soon, `--config quick` passes a version against itself.

`ci/bench earned_pass [RUNS]`
"""

import sys

from benchmarks.rig import busy_neighbour, open_rig, tally


def main(runs=20):
    with open_rig() as rig:

        def exit_code():
            return f"exit {rig.run(rig.plain, '--config=quick').returncode}"

        tally("quiet", runs, exit_code)
        with busy_neighbour():
            tally("with a busy neighbour", runs, exit_code)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
