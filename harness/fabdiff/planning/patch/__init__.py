"""Planning the check of a patch: the diff chooses the work."""
