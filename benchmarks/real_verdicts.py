"""Verdicts of real runs: of a version against itself, and against a planted slowdown."""

from functools import partial

from benchmarks.rig import PINGPONG, busy_neighbour, open_rig, tally

RUNS = 20


def main():
    with open_rig() as rig:

        def standing(new, *flags):
            (cell,) = rig.compare(new, *flags)["cells"]
            return cell["standing"]

        slower = partial(standing, rig.slower(25), *PINGPONG)
        unchanged = partial(standing, rig.plain, "--budget=10s")
        tally("25% slower, with profiles and charts", RUNS, slower)
        rig.fabdiff.env |= {"FABDIFF_CHARTS": "off", "FABDIFF_PROFILE": "off"}
        tally("25% slower", RUNS, slower)
        tally("unchanged", RUNS, unchanged)
        with busy_neighbour():
            tally("unchanged, with a busy neighbour", RUNS, unchanged)


if __name__ == "__main__":
    main()
