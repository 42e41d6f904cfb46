"""Which charts each kind of result gets, and their data."""
