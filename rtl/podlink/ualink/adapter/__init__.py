"""The adapter between the transaction port and UPLI."""
