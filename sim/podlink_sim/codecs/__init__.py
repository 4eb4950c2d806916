"""Wire formats in plain Python, independent of the RTL that they check."""
