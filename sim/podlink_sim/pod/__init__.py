"""The pod simulator."""
