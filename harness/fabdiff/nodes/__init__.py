"""Reaching nodes, and placing a trial's ranks on them."""
