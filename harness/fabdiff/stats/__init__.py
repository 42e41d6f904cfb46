"""Statistics as plain functions, with no I/O. docs/statistics.md has the mathematics."""
