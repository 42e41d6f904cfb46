"""Carrying out a comparison: the plan, the choice of the next trial, and the loop."""
