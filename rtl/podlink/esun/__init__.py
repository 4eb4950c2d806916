"""ESUN: the header engine and the switch."""
