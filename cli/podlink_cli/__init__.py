"""The podlink command."""
