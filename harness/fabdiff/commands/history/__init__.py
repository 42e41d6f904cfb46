"""Many runs over time: steps, drift, and whether libfabric or the machine changed."""
