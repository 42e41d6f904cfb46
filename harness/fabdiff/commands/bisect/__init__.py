"""Finding the commit that changed a metric, through noise. docs/bisect.md has the method."""
