"""The shapes of the data link layer's ports. In every input, 0 is a working default."""

from amaranth.hdl import unsigned
from amaranth.lib import data, enum

TL_FLIT = data.StructLayout({"data": 512, "tuser": 2})
"""A TL flit. ``tuser`` holds its message bits; the low one is for bytes 0 to 31."""

OFFERED_TL_FLIT = data.StructLayout({**TL_FLIT.members, "poison": 1})
"""A TL flit to send. ``poison`` says that it is corrupt, and must be contained."""


def phy_beat(width: int, **marks: int) -> data.StructLayout:
    """A part of a DL flit. Byte 0 is ``data[:8]``."""
    return data.StructLayout({"data": width, "last": 1, **marks})


class LinkState(enum.Enum, shape=2):
    FAULT = 0
    IDLE = 1
    NOP = 2
    UP = 3


class DownReason(enum.Enum, shape=4):
    """Why the link last went down. After 5, 6 and 7 it waits for a pulse on ``hold_idle``."""

    NONE = 0
    FAULT = 1
    DISABLED = 2
    PARTNER_IDLE = 3
    PARTNER_RESTART = 4
    ACK_TIMEOUT = 5
    TX_CONTAINMENT = 6
    RX_CONTAINMENT = 7
    SILENCE = 8


class Device(data.Struct):
    id: unsigned(10)
    type: unsigned(2)  # 0 for a switch, 1 for an accelerator
    valid: unsigned(1)


class PortNumber(data.Struct):
    number: unsigned(12)
    valid: unsigned(1)


class Settings(data.Struct):
    """Levels, which may change at any time."""

    replay_limit: unsigned(10)  # flit times before a request is repeated; 0: the config's
    ack_timeout: unsigned(24)  # flit times without an Ack before the link goes down; 0: 40,000
    silence_limit: unsigned(16)  # flit times without an intact flit, likewise; 0: 128
    interleave: unsigned(3)  # flits in an FEC interleave group: 1, 2 or 4; 0: 4
    rate: unsigned(16)  # our TL's clock in units of 50 kHz, told to the partner; 0: 31,250
    tl_offline: unsigned(1)  # take channel 0 offline, and answer Decision Pending for it
    uart_online: unsigned(1)  # ask for channel 4; the partner's request is granted regardless
    device: Device
    port: PortNumber


class PhyStatus(data.Struct):
    """What the reconciliation sublayer reports."""

    fault: unsigned(1)  # level: a local or remote fault
    control_flit: unsigned(1)  # pulse: a control flit arrived
    group_start: unsigned(1)  # pulse, with a first beat on phy_o: it begins an interleave group


class Injection(data.Struct):
    """Inverts the CRC of flits that are sent."""

    once: unsigned(1)  # pulse: start a burst at the next flit to end
    period: unsigned(16)  # start a burst at every flit of this many; 0: never
    burst: unsigned(4)  # flits in a burst; 0: 1


class Status(data.Struct):
    state: LinkState
    down_reason: DownReason
    tl_online: unsigned(1)  # channel 0
    uart_online: unsigned(1)  # channel 4
    uart_resetting: unsigned(1)
    unacknowledged: unsigned(8)  # flits in the replay buffer
    rate_acknowledged: unsigned(1)  # the partner paces itself to settings.rate
    peer_rate: unsigned(16)
    peer_device: Device
    peer_port: PortNumber
