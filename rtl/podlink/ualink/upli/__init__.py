"""UPLI, the interface between an accelerator and its transaction layer."""
