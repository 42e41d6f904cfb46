"""Running trials: reaching nodes, placing the peers, and collecting their records."""
