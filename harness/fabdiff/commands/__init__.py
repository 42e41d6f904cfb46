"""A folder for each command, with its run, its result and its document."""
