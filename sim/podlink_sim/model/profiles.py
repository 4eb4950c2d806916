"""The numbers in which the Ethernet fabrics differ."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The first group of fields follows from the format. The second is fitted to the RTL."""

    frame: int  # bytes of each frame beside its commands, through the FCS
    request: int  # bytes of each command beside its data
    write_response: int
    read_response: int
    packet: int = 1 << 16  # the most bytes of commands in a frame
    grain: int = 2  # read data comes in multiples of this
    acked: tuple[str, ...] = ()  # which of "request", "write" and "read" draw a frame of their own
    has_window: bool = True  # of a packet for each 16 request slots

    write_cycles: float  # in the pipelines of a round trip
    read_cycles: float
    frame_copies: float = 2.5  # how often a round trip waits for the beats of its two frames
    data_copies: float = 0  # and for those of its data, beyond that
    command_beats: int = 0  # that a command takes beside its data
    write_gaps: tuple[float, float]  # cycles that the cores lose on each, one way and both ways
    read_gaps: tuple[float, float]
    waits_for_window: bool = False  # even at part load, since ACKs wait for the memory
    read_beats: float = 0  # that a read's request adds to the data's, with reads both ways
    bubbles: tuple[float, float] = (0, 0)  # bytes lost to each read, behind small frames
    queued: int  # transactions that must wait at the sender for packets to be full


_SUET = Profile(
    frame=42,
    request=8,
    write_response=0,
    read_response=4,
    acked=("read",),
    write_cycles=87,
    read_cycles=96.5,
    write_gaps=(0.33, 0.36),
    read_gaps=(0.47, 0.76),
    waits_for_window=True,
    read_beats=0.75,
    bubbles=(7, 14),
    queued=76,
)
_SUE = Profile(
    frame=34,
    request=14,
    write_response=8,
    read_response=8,
    packet=4084,
    acked=("request", "write", "read"),
    write_cycles=88.5,
    read_cycles=88.5,
    command_beats=1,
    write_gaps=(0.16, 0.44),
    read_gaps=(0.18, 0.42),
    queued=48,
)
PROFILES = {
    "esun": _SUET,
    "ufh": replace(_SUET, frame=28, write_cycles=88.5, read_cycles=97.5),
    "udp": replace(
        _SUET,
        frame=66,
        write_cycles=93,
        read_cycles=104.5,
        frame_copies=3.1,
        read_gaps=(0.6, 0.78),
        bubbles=(20, 14),
    ),
    "sue": _SUE,
    "sue-lite": replace(
        _SUE,
        frame=18,
        packet=1024,
        acked=(),
        has_window=False,
        write_cycles=73.5,
        read_cycles=73.5,
        write_gaps=(0.2, 0.93),
        read_gaps=(0.2, 0.93),
        queued=36,
    ),
    "ualoe": replace(
        _SUE,
        request=22,
        write_response=10,
        read_response=10,
        grain=64,
        write_cycles=119,
        read_cycles=122,
        frame_copies=1.6,
        data_copies=5,
        write_gaps=(0.1, 0.5),
        read_gaps=(0.1, 0.45),
        queued=56,
    ),
    "rdma": Profile(
        frame=78,
        request=0,
        write_response=20,
        read_response=0,
        has_window=False,
        write_cycles=79.5,
        read_cycles=0,
        frame_copies=2.2,
        write_gaps=(1, 1.5),
        read_gaps=(0, 0),
        queued=2,
    ),
}
