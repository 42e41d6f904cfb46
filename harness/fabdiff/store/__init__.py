"""The run directory: `run.json` and the append-only `trials.jsonl`."""
