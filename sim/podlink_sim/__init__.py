"""Verification and simulation: codecs, cocotb drivers and the pod simulator."""
