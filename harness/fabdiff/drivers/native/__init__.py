"""The driver of fabdiff's own benchmark."""
