"""The job that runs every night: pin, compare, remember, bisect and report."""
