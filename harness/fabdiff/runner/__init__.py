"""Carrying out an experiment: one loop, the policies that choose its trials, and resuming."""
