"""`python -m fabdiff`."""

from fabdiff.cli import main

main()
