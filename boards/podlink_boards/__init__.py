"""The synthesis flow, and the designs that it builds for FPGA boards."""
