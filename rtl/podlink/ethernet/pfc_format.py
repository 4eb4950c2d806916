"""The frame of priority flow control (IEEE 802.1Qbb). Priority n stands for class n."""

import zlib
from collections.abc import Sequence

from .format import FCS_BYTES, MAC_CONTROL_ADDRESS, MIN_FRAME_BYTES

PFC_SIGNATURE = bytes.fromhex("8808 0101")
"""A PFC frame from its EtherType: that, then the opcode."""

ENABLE_OFFSET = 17
"""The byte in which bit n says that the time of priority n counts."""

TIMES_OFFSET = 18
TIME_BYTES = 2

QUANTUM_BYTES = 64
"""The unit of a pause time: 512 bit times."""

PAUSE_QUANTA = 0xFFFF
"""How long podlink asks a class to pause. A time of 0 resumes it."""

COPIES = 2
"""Frames sent in a row for each change, since link-level retry does not cover them."""

REFRESH_QUANTA = 256
"""Link time between two frames while a class is paused."""

HOLD_QUANTA = 4 * REFRESH_QUANTA
"""How long every class pauses after a loss of signal, unless the far end is heard first."""


def pfc_frame(source: int, paused: Sequence[bool]) -> bytes:
    """The frame, with its FCS, that gives the state of every class."""
    frame = MAC_CONTROL_ADDRESS.to_bytes(6) + source.to_bytes(6) + PFC_SIGNATURE
    frame += ((1 << len(paused)) - 1).to_bytes(2)
    frame += b"".join((PAUSE_QUANTA * pause).to_bytes(TIME_BYTES) for pause in paused)
    frame = frame.ljust(MIN_FRAME_BYTES - FCS_BYTES, b"\0")
    return frame + zlib.crc32(frame).to_bytes(FCS_BYTES, "little")
