"""Carrying out a run: the plan, the choice of the next trial, and retries."""
