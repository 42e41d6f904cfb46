"""`fabdiff compare`: measure versions side by side, and judge each against the first."""
