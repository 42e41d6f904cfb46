"""Named libfabric installs: finding, fetching and pinning them, and building against them."""
