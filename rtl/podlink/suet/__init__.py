"""SUE-T: reads, writes and atomics over Ethernet."""
