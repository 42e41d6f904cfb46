"""Checking a node before a run depends on it."""
