"""A document model, its formats, and charts. Nothing here knows a command."""
