"""Errors, units, files and subprocesses. Nothing here knows libfabric."""
