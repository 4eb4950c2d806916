"""Measures the documented figures. Each module with a ``measure()`` is a benchmark."""
