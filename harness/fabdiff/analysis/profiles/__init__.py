"""Comparing two versions function by function."""
