"""What the tests and the benchmarks share. C fixtures are in c/, and data files in data/."""
