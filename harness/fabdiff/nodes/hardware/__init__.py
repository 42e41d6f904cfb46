"""What a node's sysfs says of its CPUs, NICs, PCI bus and counters."""
