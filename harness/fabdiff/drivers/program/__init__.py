"""The driver of users' own programs."""
