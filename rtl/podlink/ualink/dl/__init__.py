"""The parts of the UALink data link layer."""
