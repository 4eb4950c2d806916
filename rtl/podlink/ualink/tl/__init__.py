"""The parts of the UALink transaction layer."""
