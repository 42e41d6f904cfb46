"""From trials to verdicts: pure functions of a run directory."""
