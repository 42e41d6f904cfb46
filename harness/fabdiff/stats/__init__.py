"""Statistics as plain functions, with no I/O. docs/internals/statistics.md has the mathematics."""
