"""fabdiff's own speed, beside its peers. `ci/bench` runs it, and `ci/bench speed PART` a part."""
