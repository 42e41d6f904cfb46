"""Compares libfabric versions: config → cells → trials → run directory → analysis → reports."""

__version__ = "0.2.0"
