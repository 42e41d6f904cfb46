"""fabdiff's own speed, beside its peers. `ci/bench` runs it."""
