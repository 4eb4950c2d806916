"""What surrounds a frame on a gigabit wire, and how RGMII carries a byte."""

from amaranth.hdl import unsigned
from amaranth.lib import data

PREAMBLE = 0x55
SFD = 0xD5

PREAMBLE_BYTES = 8
"""With the start-of-frame delimiter."""

GAP_BYTES = 12


class RgmiiCycle(data.Struct):
    """The five wires of one direction, over a cycle of their clock.

    The low half of each field belongs to the rising edge, and the high half to the falling edge.
    """

    data: unsigned(8)
    control: unsigned(2)  # the byte is part of a frame; then that, XORed with the error mark
