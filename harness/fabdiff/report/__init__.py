"""Showing a judged run."""
