"""The receiver as the standard words it. It is unsafe, and exists only to be caught."""

from amaranth.hdl import Module, Mux, Signal

from podlink.ualink.dl.receiver import Receiver
from podlink.ualink.dl.rules import LIMIT_BITS, LOW_BITS, NUMBERS, is_command


class StandardReceiver(Receiver):
    """Trusts a command's low bits until enough bad flits in a row could have wrapped them."""

    def elaborate(self, platform):
        m = Module()
        arrival, header = self.arrival, self.arrival.header
        too_many = (1 << LOW_BITS) - 1
        bad_flits, unexpected = Signal(LOW_BITS), Signal(LIMIT_BITS)
        ambiguous, waiting = self.ambiguous, self.waiting

        due = Mux(header.payload, NUMBERS.after(self.last), self.last)
        matches = Mux(is_command(header), header.low == due[:LOW_BITS], header.number == due)
        trusted = ~is_command(header) | ~(ambiguous | waiting)
        counted = unexpected + ~unexpected.all()

        m.d.sync += self.ask.eq(0)
        with m.If(~arrival.valid):
            pass
        with m.Elif(arrival.bad):
            m.d.sync += [
                bad_flits.eq(bad_flits + (bad_flits != too_many)),
                ambiguous.eq(ambiguous | (bad_flits >= too_many - 1)),
                unexpected.eq(Mux(waiting, counted, unexpected)),
            ]
        with m.Elif(trusted & matches):
            m.d.comb += self.accept.eq(1)
            m.d.sync += [self.last.eq(due), self.following.eq(NUMBERS.after(due))]
            m.d.sync += [state.eq(0) for state in (waiting, ambiguous, bad_flits, unexpected)]
        with m.Elif(trusted & ~waiting):
            m.d.sync += [waiting.eq(1), unexpected.eq(0), self.ask.eq(1)]
        with m.Elif(~trusted & waiting):
            m.d.sync += unexpected.eq(counted)
            with m.If(counted >= self.limit):
                m.d.sync += [self.ask.eq(1), bad_flits.eq(0)]
        return m
