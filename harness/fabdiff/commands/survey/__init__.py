"""`fabdiff survey`: find what changed between versions, without being told where to look."""
