"""The receiving side of go-back-N: which request packet runs, and what the others earn."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.stream import Stream
from ..lib.table import Table, lookup_signature
from .config import SuetEndpointConfig
from .connections import load_on_restart
from .records import Connection, accepted_layout, arrival_layout, restart_signature, rider_signature
from .wire import MAX_WINDOW, NEAR_PSNS, PSN_BITS, PSNS


class Sequencer(wiring.Component):
    """Judges the packet on ``arrival`` while ``enable`` is high: either it ``runs``, or ``drops``.

    Only the packet with the expected PSN runs. It appears on ``accepted``, and so does any other
    that earns an answer:

    - The first after a gap gets a NACK. With retransmission so does the first of each later pass,
      so that losing a resent packet does not cost a time-out.
    - With retransmission, a packet that has run before is ``repeated``.
    - If such a packet is not marked as resent, its sender has restarted. An ACK would tell it that
      its new packets had run, so the connection closes, and every packet gets a NACK that says so.

    Latency: ``runs`` 1 cycle after ``arrival``, and ``accepted`` after 2; ``drops`` after 3.
    """

    COUNTERS: ClassVar = {
        "drop_request_ids": "Requests whose connection ids are not those of their source",
        "drop_out_of_order": "Requests that came after a gap in the sequence",
        "drop_duplicate": "Requests whose PSN has been accepted before",
        "drop_outside_window": "Requests whose PSN is far from the expected one",
        "drop_closed": "Requests on a connection that was closed because its peer had restarted",
        "peer_restarts": "Connections that were closed because a new request had an old PSN",
        "ecn_received": "Requests that came with an ECN mark",
    }

    arrival: Stream
    enable: Signal
    runs: Signal
    drops: Signal
    accepted: Stream
    rider: Stream
    connection: Any
    restart: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "arrival": In(stream.Signature(arrival_layout(config))),
                "enable": In(1),
                "runs": Out(1),
                "drops": Out(1),
                "accepted": Out(stream.Signature(accepted_layout(config))),
                "rider": Out(rider_signature(config)),
                "connection": Out(lookup_signature(Connection, config.peers)),
                "restart": In(restart_signature(config)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        row = {"expected": PSN_BITS, "nacked": 1, "closed": 1}
        if self.config.retransmit:  # since the last packet that ran:
            row |= {"repeated": 1, "latest": NEAR_PSNS.bits}  # the latter came after the gap
        m.submodules.table = table = Table(data.StructLayout(row), self.config.peers)
        header, state, ids = self.arrival.p.header, table.read[0].data, self.connection.data
        for lookup in (table.read[0], table.write, self.connection):
            m.d.comb += lookup.addr.eq(self.arrival.p.peer)

        known, is_early, is_late = Signal(), Signal(), Signal()
        ahead = Signal(PSN_BITS, reset_less=True)
        has_our_ids = (header.spdcid == ids.remote_id) & (
            header.flags.request.syn | (header.dpdcid == ids.local_id)
        )
        m.d.sync += [
            is_early.eq(at_most(ahead, MAX_WINDOW)),
            is_late.eq(at_most(~ahead, MAX_WINDOW - 1)),
            known.eq(has_our_ids),
            ahead.eq(PSNS.distance(state.expected, header.psn)),
        ]
        self._describe(m)
        m.d.comb += table.write.data.eq(state)

        with m.FSM() as fsm:
            with m.State("LOOK_UP"), m.If(self.enable & self.arrival.valid & table.ready):
                m.next = "CHECK"

            with m.State("CHECK"), m.If(self.accepted.ready & self.rider.ready):
                with m.If(has_our_ids & (header.psn == state.expected) & ~state.closed):
                    m.d.comb += self.runs.eq(1)
                    m.next = "ACCEPT"
                with m.Else():
                    m.next = "MEASURE"

            with m.State("ACCEPT"):
                m.d.comb += [
                    self.arrival.ready.eq(1),
                    self.accepted.valid.eq(1),
                    self.rider.valid.eq(header.flags.request.has_ack),
                    table.write.data.eq(0),
                    table.write.data.expected.eq(PSNS.after(state.expected)),
                ]
                m.next = "LOOK_UP"

            with m.State("MEASURE"):
                m.next = "REJECT"

            with m.State("REJECT"):
                m.d.comb += [self.arrival.ready.eq(1), self.drops.eq(1)]
                with m.If(~known):
                    m.d.comb += self._events.drop_request_ids.eq(1)
                with m.Elif(~is_early & ~is_late):
                    m.d.comb += self._events.drop_outside_window.eq(1)
                with m.Else():
                    self._reject(m, state, table.write.data, is_late)
                m.next = "LOOK_UP"

        m.d.comb += [
            table.write.en.eq(self.arrival.ready),
            self._events.ecn_received.eq(self.arrival.ready & known & self.arrival.p.congested),
        ]
        in_doubt = ~fsm.ongoing("LOOK_UP") & ~(fsm.ongoing("CHECK") & ~self.accepted.ready)
        load_on_restart(m, self.restart, table, unless=in_doubt, expected=self.restart.p.psn)
        return m

    def _describe(self, m: Module) -> None:
        header = self.arrival.p.header
        flags = header.flags.request
        uncleared = (~header.offset).as_unsigned()  # -clear_offset - 1
        m.d.comb += [
            self.accepted.p.peer.eq(self.arrival.p.peer),
            self.accepted.p.psn.eq(header.psn),
            self.accepted.p.uncleared.eq(
                Mux(header.has_clear & at_most(uncleared, MAX_WINDOW), uncleared, MAX_WINDOW)
            ),
            self.accepted.p.ack_wanted.eq(flags.ack_wanted | flags.retx),
            self.accepted.p.retx.eq(flags.retx),
            self.accepted.p.congested.eq(self.arrival.p.congested),
            self.rider.p.peer.eq(self.arrival.p.peer),
            self.rider.p.psn.eq(header.rev_cack),
        ]

    def _reject(self, m: Module, old: Any, new: Any, is_late: Signal) -> None:
        """A packet within the window, on either side of the expected one."""
        header, answer, events = self.arrival.p.header, self.accepted, self._events
        is_resent = header.flags.request.retx
        with m.If(old.closed | is_late & ~is_resent):
            m.d.comb += [
                events.drop_closed.eq(1),
                events.peer_restarts.eq(~old.closed),
                answer.valid.eq(1),
                answer.p.nack.eq(1),
                answer.p.closes.eq(1),
                new.closed.eq(1),
            ]
        with m.Elif(is_late):
            m.d.comb += events.drop_duplicate.eq(1)
            if self.config.retransmit:
                # A pass begins with the initiator's oldest packet.
                m.d.comb += [
                    answer.valid.eq(1),
                    answer.p.repeated.eq(1),
                    answer.p.rewinds.eq(~old.repeated | (answer.p.uncleared == 0)),
                    new.repeated.eq(1),
                ]
        with m.Else():
            m.d.comb += [
                events.drop_out_of_order.eq(1),
                answer.valid.eq(~old.nacked),
                answer.p.nack.eq(1),
                new.nacked.eq(1),
            ]
            if self.config.retransmit:
                m.d.comb += new.latest.eq(header.psn)
                with m.If(is_resent & ~NEAR_PSNS.precedes(old.latest, header.psn)):
                    m.d.comb += answer.valid.eq(1)
