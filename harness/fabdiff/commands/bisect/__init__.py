"""Finding the commit that changed a metric, through noise. docs/internals/statistics.md has the method."""
