"""The sending side of go-back-N: holds sent packets, and frees them or sends them again."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.arbiter import RoundRobin
from ..lib.bits import index_bits, less, view
from ..lib.linked_queues import LinkedQueues
from ..lib.stream import Stream, fire, forward, stalled
from ..lib.table import Table, share
from .commands import MAX_RETRIES, Hold, PackerConfig
from .orders import Orders, order_layout
from .rounds import ROUNDS, Rounds, peer_signature


def _timer_layout(hold: Hold) -> data.StructLayout:
    fields = {
        "age": range((ROUNDS << MAX_RETRIES) + 1),  # rounds without progress, since the last retry
        "retries": range(MAX_RETRIES + 1),
        "owed": 1,  # a resend was cut short, and the next round makes up for it
    }
    if hold.yields:
        fields["silent"] = 1  # the peer has expired, and has released nothing since
    return data.StructLayout(fields)


class Holder(wiring.Component):
    """Stands behind one class's queues. Their packets pass from ``i`` to ``o``, and are held.

    A held command stays in its slot, and in a list for its peer. The holder serves one peer at a
    time. It releases what ``feedback`` has acknowledged: each slot goes to ``free``, unless it is
    still ``leaving``, and ``done`` names the peer of each packet. If the feedback or a time-out
    asks for it, it then takes each command off the list, sends it again and puts it back.

    For that it ``claims`` the class, so that no new packet starts, and waits until none is
    ``forming``. Then it ``wants`` a ``grant`` for each packet, and is ``busy`` until that has left.
    Nothing is released meanwhile, so a resend never reads a slot that has been freed.

    A peer's time-out doubles with each retry, and progress resets it. After the last retry
    ``expired`` names the peer. ``restart`` frees all that it holds. The class must be stopped for
    that, so it cuts short a resend that is under way, which is repeated in the next round.

    If the hold ``yields``, a peer that has expired and has released nothing since expires again
    within two rounds while the class is ``crowded``.

    Latency: none from ``i`` to ``o``; 11 cycles from ``feedback`` to ``free``.
    Throughput: 1 command per cycle, 3 cycles more for each packet and 8 for each turn of a peer.
    """

    i: Stream
    o: Stream
    forming: Signal
    claims: Signal
    wants: Signal
    grant: Signal
    busy: Signal
    leaving: Any
    feedback: Stream
    restart: Stream
    free: Stream
    done: Stream
    expired: Stream
    timeout: Signal
    retries: Signal
    crowded: Signal
    timed_out: Signal
    bad_feedback: Signal

    def __init__(self, config: PackerConfig, cls: int) -> None:
        self.config, self.cls, self.hold = config, cls, config.held[cls]
        peer = index_bits(config.peers)
        super().__init__(
            {
                "i": In(stream.Signature(config.job)),
                "o": Out(stream.Signature(config.job)),
                **dict.fromkeys(("forming", "grant"), In(1)),
                **dict.fromkeys(("claims", "wants", "busy", "timed_out", "bad_feedback"), Out(1)),
                "leaving": In(stream.Signature(config.placement, always_ready=True)).array(2),
                "feedback": In(config.feedback),
                "restart": In(config.restart),
                "free": Out(stream.Signature(config.slot_bits, always_ready=True)),
                "done": Out(stream.Signature(peer)),
                "expired": Out(peer_signature(config.peers)),
                "timeout": In(32),
                "retries": In(range(MAX_RETRIES + 1)),
                **({"crowded": In(1)} if self.hold.yields else {}),
            }
        )
        # The turn that is being served.
        self._peer = Signal(peer, name="peer", reset_less=True)
        self._order = view(order_layout(config), name="order", reset_less=True)
        self._timer = view(_timer_layout(self.hold), name="timer", reset_less=True)
        self._frees_all = Signal(name="frees_all", reset_less=True)
        self._resends_all = Signal(name="resends_all", reset_less=True)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, is_numbered = self.config, self.hold.label is None
        entry = {"command": config.command, "last": 1, "number": config.number_bits * is_numbered}
        m.submodules.held = held = LinkedQueues(
            data.StructLayout(entry), queues=config.peers, slots=config.slots[self.cls]
        )
        m.submodules.orders = orders = Orders(config, is_numbered=is_numbered)
        m.submodules.rounds = rounds = Rounds(config.peers)
        forward(m, self.feedback, orders.feedback)
        m.d.comb += [rounds.timeout.eq(self.timeout), self.bad_feedback.eq(orders.bad)]

        command = self.i.p.command
        number = self.hold.label(command.control) if self.hold.label else self._number(m, orders)
        forward(m, self.i, self.o)
        m.d.comb += [
            self.o.p.place.number.eq(number),
            held.push.valid.eq(fire(self.i)),
            held.push.p.queue.eq(self.i.p.place.peer),
            held.push.p.slot.eq(self.i.p.place.slot),
            held.push.p.entry.command.eq(command),
            held.push.p.entry.last.eq(self.i.p.place.last),
            held.push.p.entry.number.eq(number),
        ]
        self._serve(m, held, orders, rounds.visit)
        return m

    def _number(self, m: Module, orders: Orders) -> Any:
        """The number of the packet on ``i``, whose peer shows a cycle before it does."""
        m.submodules.numbers = table = Table(self.config.number_bits, self.config.peers, readers=2)
        share(m, table.read[1], orders.next_number)
        place, number = self.i.p.place, table.read[0].data
        m.d.comb += [
            table.read[0].addr.eq(place.peer),
            table.write.en.eq(fire(self.i) & place.last),
            table.write.addr.eq(place.peer),
            table.write.data.eq(self.config.numbers.after(number)),
            table.load.valid.eq(fire(self.restart)),
            table.load.p.addr.eq(self.restart.p.peer),
            table.load.p.data.eq(self.restart.p.number),
        ]
        return number

    def _serve(self, m: Module, held: LinkedQueues, orders: Orders, visit: Stream) -> None:
        m.submodules.timers = timers = Table(self._timer.shape(), self.config.peers)
        events = [orders.o, visit, self.restart]
        m.submodules.turns = turns = RoundRobin(len(events))
        serving = Signal(len(events), reset_less=True)
        is_order, is_visit, is_restart = serving
        order, timer, entry = self._order, self._timer, held.front.p.entry
        is_empty = held.length == 0
        m.d.comb += [
            turns.requests.eq(Cat(event.valid for event in events)),
            # An order under the old numbers must not meet packets under the new.
            turns.requests[-1].eq(self.restart.valid & orders.idle),
            held.open.payload.eq(self._peer),
            timers.read[0].addr.eq(held.open.payload),
            timers.write.addr.eq(self._peer),
            timers.write.data.eq(timer),
            self.done.payload.eq(self._peer),
            self.expired.p.peer.eq(self._peer),
        ]
        m.d.sync += [self.free.valid.eq(0), self.free.payload.eq(held.front.p.slot)]

        # The list's RAM is slow, so the packet at its front is judged from a copy of its number.
        front = self.hold.label(entry.command.control) if self.hold.label else entry.number
        number = Signal(self.config.number_bits, reset_less=True)
        copied, judged, is_released, is_wanted, is_leaving = (Signal() for _ in range(5))
        precedes = self.config.numbers.precedes
        m.d.sync += [
            number.eq(front),
            copied.eq(stalled(held.front) & ~held.open.valid),
            judged.eq(copied & stalled(held.front) & ~held.open.valid),
            is_released.eq(self._frees_all | order.release & precedes(number, order.upto)),
            is_wanted.eq(self._resends_all | ~precedes(number, order.start)),
            is_leaving.eq(Cat(self._is_of(each, number) for each in self.leaving).any()),
        ]
        left = Signal.like(held.length, reset_less=True)  # commands that have yet to go round
        first = Signal(reset_less=True)
        ends_packet = fire(held.front) & entry.last

        with m.FSM() as fsm:
            with m.State("CHOOSE"):
                m.d.comb += [turns.advance.eq(timers.ready), held.open.valid.eq(1)]
                m.d.sync += [serving.eq(turns.grant), self._peer.eq(held.open.payload)]
                for event, granted in zip(events, turns.grant, strict=True):
                    with m.If(granted):
                        m.d.comb += held.open.payload.eq(event.p.peer)
                with m.If(timers.ready & turns.requests.any()):
                    m.next = "LOOK_UP"

            with m.State("LOOK_UP"):
                m.d.comb += [orders.o.ready.eq(is_order), visit.ready.eq(is_visit)]
                m.d.sync += [
                    timer.eq(timers.read[0].data),
                    order.eq(orders.o.p.order),
                    order.release.eq(is_order & orders.o.p.order.release),
                    order.rewind.eq(is_order & orders.o.p.order.rewind),
                    self._frees_all.eq(is_restart),
                    self._resends_all.eq(0),
                ]
                if self.hold.yields:
                    m.d.sync += timer.silent.eq(timers.read[0].data.silent & ~is_restart)
                with m.If(is_empty):
                    m.next = "FINISH"
                with m.Elif(is_visit):
                    m.next = "TIME"
                with m.Else():
                    m.next = "RELEASE"

            with m.State("TIME"):
                self._time(m)

            with m.State("EXPIRE"):
                m.d.comb += self.expired.valid.eq(1)
                m.d.sync += [timer.eq(0), self._frees_all.eq(self.hold.discards)]
                with m.If(self.expired.ready):
                    m.next = "SETTLE"

            # `is_released` follows the order by a cycle.
            with m.State("SETTLE"):
                m.next = "RELEASE"

            with m.State("RELEASE"):
                with m.If(judged & is_released & ~is_leaving):
                    m.d.comb += self.done.valid.eq(1)
                    m.d.sync += timer.eq(0)
                    if self.hold.yields:
                        m.d.sync += timer.silent.eq(is_visit)  # which releases only on expiry
                    with m.If(self.done.ready):
                        m.next = "FREE"
                with m.Elif(judged & ~is_released & order.rewind):
                    m.next = "CLAIM"
                with m.Elif(judged & ~is_released | is_empty):
                    m.next = "FINISH"

            with m.State("FREE"):
                m.d.comb += held.front.ready.eq(1)
                m.d.sync += self.free.valid.eq(held.front.valid)
                with m.If(ends_packet):
                    m.next = "RELEASE"

            # The last command of a packet that was forming takes 2 cycles to show in the length.
            with m.State("CLAIM"), m.If(self.claims & ~self.forming):
                m.next = "COUNT"

            with m.State("COUNT"):
                m.d.sync += [left.eq(held.length), timer.owed.eq(0)]
                m.next = "REWIND"

            with m.State("REWIND"):
                m.d.sync += first.eq(1)
                m.d.comb += self.wants.eq(judged & is_wanted & (left != 0) & ~self.restart.valid)
                with m.If(left == 0):
                    m.next = "FINISH"
                with m.Elif(self.grant):
                    m.next = "RESEND"
                with m.Elif(judged & ~self.wants):
                    m.d.sync += timer.owed.eq(timer.owed | is_wanted)
                    m.next = "SKIP"

            for state in "RESEND", "SKIP":
                with m.State(state):
                    m.d.comb += held.front.ready.eq(self.o.ready if state == "RESEND" else 1)
                    with m.If(fire(held.front)):
                        m.d.sync += [left.eq(left - 1), first.eq(0)]
                    with m.If(ends_packet):
                        m.next = "REWIND"

            with m.State("FINISH"):
                m.d.comb += [timers.write.en.eq(1), self.restart.ready.eq(is_restart)]
                m.next = "CHOOSE"

        going_round = fsm.ongoing("RESEND") | fsm.ongoing("SKIP")
        m.d.sync += self.claims.eq(
            going_round | Cat(map(fsm.ongoing, ("CLAIM", "COUNT", "REWIND"))).any()
        )
        m.d.comb += self.busy.eq(fsm.ongoing("RESEND"))
        with m.If(going_round):
            self._go_round(m, held, front, first)

    def _is_of(self, job: Stream, number: Signal) -> Any:
        place = job.payload
        is_ours = job.valid & place.has_slot & (place.cls == self.cls) & (place.peer == self._peer)
        return is_ours & (place.number == number)

    def _time(self, m: Module) -> None:
        """A round has passed for a peer that has packets held."""
        timer = self._timer
        is_due = (timer.age >> exact_log2(ROUNDS)).bit_select(timer.retries, 1)
        limit = Mux(self.retries == 0, MAX_RETRIES, self.retries)
        m.d.sync += self._resends_all.eq(1)
        with m.If(~is_due):
            m.d.sync += [timer.age.eq(timer.age + 1), self._order.rewind.eq(timer.owed)]
            m.next = "RELEASE"
        with m.Elif(less(timer.retries, limit)):
            m.d.comb += self.timed_out.eq(1)
            m.d.sync += [
                timer.age.eq(0),
                timer.retries.eq(timer.retries + 1),
                self._order.rewind.eq(1),
            ]
            m.next = "RELEASE"
        with m.Else():
            m.next = "EXPIRE"
        if self.hold.yields:
            with m.If(timer.silent & self.crowded & (timer.age != 0)):
                m.d.comb += self.timed_out.eq(0)
                m.d.sync += self._order.rewind.eq(0)
                m.next = "EXPIRE"

    def _go_round(self, m: Module, held: LinkedQueues, number: Any, first: Signal) -> None:
        """Puts the oldest command back behind the newest, and offers it on ``o``."""
        front, place = held.front.payload, self.o.p.place
        m.d.comb += [
            held.push.valid.eq(fire(held.front)),
            held.push.p.queue.eq(self._peer),
            held.push.p.slot.eq(front.slot),
            held.push.p.entry.eq(front.entry),
            self.o.valid.eq(held.front.valid & self.busy),
            self.o.p.command.eq(front.entry.command),
            place.peer.eq(self._peer),
            place.cls.eq(self.cls),
            place.slot.eq(front.slot),
            place.has_slot.eq(1),
            place.first.eq(first),
            place.last.eq(front.entry.last),
            place.drains.eq(1),
            place.again.eq(1),
            place.number.eq(number),
        ]
