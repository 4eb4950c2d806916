"""From a core's name to Verilog: the catalogue, the exporter and the external tools."""

__version__ = "0.1.0"
