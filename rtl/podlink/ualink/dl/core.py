"""The UALink data link layer, joined up from its parts."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.counters import counter_layout
from ...lib.stream import Stream
from .config import UalinkDlConfig
from .ports import OFFERED_TL_FLIT, TL_FLIT, Injection, PhyStatus, Settings, Status, phy_beat


class UalinkDl(wiring.Component):
    """One end of a UALink link: delivers each TL flit of ``tl_i`` once, in order, to the far end.

    ``phy_o`` and ``phy_i`` carry 640-byte DL flits. ``phy_o`` may be stalled at any beat, and
    ``phy_i`` may have gaps; its ``bad``, on any beat, marks a flit that FEC could not correct.
    ``uart_i`` and ``uart_o`` carry the UART's words.

    ``hold_idle`` holds the link in DL Idle. A pulse on ``contain`` takes it down for an error that
    the TL found in what it received, one on ``identify`` exchanges device ids and port numbers, and
    one on ``uart_reset`` resets the UART of both ends. Two ends whose other inputs are all 0 come
    up by themselves and open the TL's channel.

    Throughput: 157 TL flits in 160 beats.
    Reset, and link down: TL flits under way are lost. Only reset clears the counters.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "tx_tl_flits": "TL flits taken from `tl_i`",
        "rx_tl_flits": "TL flits delivered on `tl_o`",
        "tx_buffer_full": "NOP flits sent because the replay buffer was full",
        "tx_injected": "flits that the error injector damaged",
        "replays": "replays started",
        "replayed_flits": "flits sent again",
        "replay_requests": "times that a missing flit was asked for",
        "replay_request_repeats": "times that it was asked for again, at the replay limit",
        "bad_fec": "flits with the PHY's mark",
        "bad_length": "flits that were cut short or too long",
        "bad_crc": "flits with a wrong CRC",
        "bad_op": "flits with a reserved op",
        "bad_zero_number": "flits with a sequence number of 0",
        "bad_stale": "flits refused while the link waited to hear a newly started partner",
        "bad_sequence": "intact flits with another number than the one due",
        "bad_ambiguous": "intact flits whose 3-bit number could not be trusted",
        "bad_ack": "Acks out of range",
        "bad_request": "replay requests out of range",
        "bad_slot": "TL flits that started in a slot with no room",
        "bad_message": "DL messages that were unknown, or out of place",
        "drop_offline": "TL flits that arrived while their channel was offline",
        "drop_uart": "UART words that arrived without credit",
        "link_downs": "times that the link left DL Up",
        "ack_timeouts": "times that it did so for lack of an Ack",
        "partner_restarts": "times that it did so because the partner had started anew",
    }

    tl_i: Stream
    tl_o: Stream
    phy_o: Stream
    phy_i: Stream
    link_up: Signal
    uart_i: Stream
    uart_o: Stream
    hold_idle: Signal
    contain: Signal
    identify: Signal
    uart_reset: Signal
    rs: Any
    settings: Any
    inject: Any
    status: Any
    counters: Any

    def __init__(self, config: UalinkDlConfig) -> None:
        self.config = config
        super().__init__(
            {
                "tl_i": In(stream.Signature(OFFERED_TL_FLIT)),
                "tl_o": Out(stream.Signature(TL_FLIT, always_ready=True)),
                "phy_o": Out(stream.Signature(phy_beat(config.phy_width))),
                "phy_i": In(stream.Signature(phy_beat(config.phy_width, bad=1), always_ready=True)),
                "link_up": Out(1),
                "uart_i": In(stream.Signature(32)),
                "uart_o": Out(stream.Signature(32)),
                "hold_idle": In(1),
                "contain": In(1),
                "identify": In(1),
                "uart_reset": In(1),
                "rs": In(PhyStatus),
                "settings": In(Settings),
                "inject": In(Injection),
                "status": Out(Status),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        return Module()
