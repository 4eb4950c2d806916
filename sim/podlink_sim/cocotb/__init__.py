"""Drivers, monitors and a runner for cocotb benches of exported cores."""
