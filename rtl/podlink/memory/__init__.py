"""The transaction port that every fabric's endpoint offers."""
