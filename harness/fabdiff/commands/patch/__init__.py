"""The report of a patch check, which `fabdiff compare --exact` makes of two commits."""
