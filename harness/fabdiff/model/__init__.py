"""What to measure: axes, cells, and the config that lists them."""
