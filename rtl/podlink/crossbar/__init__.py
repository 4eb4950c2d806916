"""The cut-through crossbar under every switch."""
