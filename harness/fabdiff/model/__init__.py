"""What is measured and what comes of it, as plain data."""
