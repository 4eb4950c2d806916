"""Synthesizable cores for scale-up links, written in Amaranth."""
