"""A driver starts a trial's ranks and reads their results."""
