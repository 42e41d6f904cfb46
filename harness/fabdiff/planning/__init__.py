"""Turning what a user asks into an experiment. Only this folder reads the flags of the modes."""
