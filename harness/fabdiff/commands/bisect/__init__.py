"""Finding the commit that changed a metric, through noise. See docs/internals/statistics.md."""
