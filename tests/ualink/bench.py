"""The core, its link partner, and the checks that the benches share."""

from collections import Counter

import cocotb
from cocotb.triggers import RisingEdge, Timer

from podlink.ualink import DownReason, LinkState, UalinkDl
from podlink_sim.cocotb.runner import bench_parameters, start
from podlink_sim.cocotb.ualink_dl import DlModel, DlPartner, TlFlit, TlSink, TlSource
from podlink_sim.cocotb.ualink_replay import Receiver
from podlink_sim.codecs import FormatError
from podlink_sim.codecs.ualink_dl import Flit, Op, next_seq

test = cocotb.test(timeout_time=300, timeout_unit="us")

_INPUTS = ("settings_", "inject_", "rs_", "hold_idle", "contain", "identify", "uart_reset")
_INPUTS += ("s_tl_poison", "s_tl_tvalid", "s_phy_tvalid", "s_uart_tvalid", "m_uart_tready")

# These follow from the round trip. `expect` takes them from a reference receiver.
_DROPS = ("bad_sequence", "bad_ambiguous", "replay_requests", "replay_request_repeats")


class Some:
    """Equals any count but 0."""

    def __eq__(self, count):
        return count > 0

    def __repr__(self):
        return "some"


SOME = Some()


class Bench:
    def __init__(self, dut, model, delay, stall):
        self.dut, self.config = dut, bench_parameters()
        self.flit_cycles = 5120 // self.config.phy_width
        self.model = model or DlModel(channels=[0])
        self.partner = DlPartner(dut, self.model, delay=delay, stall=stall)
        self.source, self.sink = TlSource(dut), TlSink(dut)
        self.to_core = []  # the TL flits that the partner was given

    @classmethod
    async def start(cls, dut, model=None, *, delay=0, stall=0.0, **inputs):
        """Resets the core, with 0 on every input but ``inputs``."""
        for name in dir(dut):
            if name.startswith(_INPUTS):
                getattr(dut, name).value = inputs.pop(name, 0)
        assert not inputs
        await start(dut)
        return cls(dut, model, delay, stall)

    @classmethod
    async def online(cls, dut, model=None, **options):
        """The same, and waits until the link is open and at rest."""
        bench = await cls.start(dut, model, **options)
        await bench.opened()
        return bench

    @property
    def management(self):
        return self.model.management

    @property
    def state(self):
        return LinkState(int(self.dut.status_state.value))

    @property
    def down_reason(self):
        return DownReason(int(self.dut.status_down_reason.value))

    def heard(self, *kinds):
        return [message for message in self.management.heard if isinstance(message, kinds)]

    async def flit_times(self, count=1):
        await Timer(count * self.flit_cycles - 0.5, "ns")
        await RisingEdge(self.dut.clk)

    async def until(self, condition, within=2000):
        """Waits for ``condition`` for at most so many flit times."""
        for _ in range(within):
            if condition():
                return
            await self.flit_times()
        code = condition.__code__
        raise AssertionError(f"still waiting at {code.co_filename}:{code.co_firstlineno}")

    async def pulse(self, pin):
        pin.value = 1
        await RisingEdge(self.dut.clk)
        pin.value = 0

    async def opened(self):
        await self.until(
            lambda: self.dut.status_tl_online.value and self.management.channels.online[0]
        )
        await self.rest()

    async def rest(self):
        """Waits until both ends have had nothing to send or to acknowledge for a while."""

        def idle():
            nonlocal quiet
            queues = self.source.to_send, self.model.to_send, self.management.words
            waiting = self.model.sender.unacknowledged, int(self.dut.status_unacknowledged.value)
            replaying = self.model.sender.replayed or self.partner.flits_from_dut[-1].replayed
            quiet = 0 if any(queues) or any(waiting) or replaying else quiet + 1
            return quiet > 8

        quiet = 0
        await self.until(idle, within=20_000)

    def send(self, from_core=0, to_core=0):
        """Queues so many random TL flits at each end."""
        self.source.to_send += [TlFlit.random() for _ in range(from_core)]
        flits = [TlFlit.random() for _ in range(to_core)]
        self.model.to_send += flits
        self.to_core += flits

    async def finish(self, from_core=20, to_core=20):
        """Ends with good traffic, and checks that all since ``forget`` arrived once, in order."""
        self.send(from_core, to_core)
        await self.rest()
        assert self.dut.link_up.value
        _assert_same(self.model.received, self.source.sent, "from the core")
        _assert_same(self.sink.received, self.to_core, "to the core")

    def forget(self):
        """After the link went down: checks that what did arrive is right, and starts afresh."""
        assert self.model.received == self.source.sent[: len(self.model.received)]
        assert self.sink.received == self.to_core[: len(self.sink.received)]
        self.source.clear()
        for flits in self.model.to_send, self.model.received, self.to_core, self.sink.received:
            flits.clear()

    def count(self, name):
        return int(getattr(self.dut, f"counters_{name}").value)

    def expect(self, **counts):
        """Checks every counter of a link that stayed up. Those not named follow from the wire."""
        replayed = sum(passage.replayed for passage in self.partner.flits_from_dut)
        known = {"tx_tl_flits": len(self.source.sent), "rx_tl_flits": len(self.sink.received)}
        known |= {"replayed_flits": replayed, **self._drops()}
        expected = dict.fromkeys(UalinkDl.COUNTERS, 0) | known | counts
        wrong = {
            name: (self.count(name), n) for name, n in expected.items() if n != self.count(name)
        }
        assert not wrong, f"counters, and what they should be: {wrong}"

    def _drops(self):
        limit = int(self.dut.settings_replay_limit.value) or self.config.replay_limit
        receiver, counts, waiting = Receiver(limit), Counter(), False
        for passage in self.partner.flits_to_dut:
            header, receiver.requests_due = _header(passage), 0
            if receiver.accepts(header):
                waiting = False
            elif header:
                due = next_seq(receiver.last, header.payload)
                matches = header.seq == (due if header.explicit else due % 8)
                counts["bad_ambiguous" if matches else "bad_sequence"] += 1
            if receiver.requests_due:
                counts["replay_request_repeats" if waiting else "replay_requests"] += 1
                waiting = True
        return {name: counts[name] for name in _DROPS}


def _header(passage):
    try:
        return None if passage.marked else Flit.decode(passage.data).header
    except FormatError:
        return None


def _assert_same(received, sent, way):
    wrong = next((n for n, (a, b) in enumerate(zip(received, sent, strict=False)) if a != b), None)
    assert wrong is None, f"TL flit {wrong} {way} is not the one that was sent"
    assert len(received) == len(sent), f"{len(received)} of {len(sent)} TL flits {way} arrived"


def once(action, when=lambda passage: True, times=1):
    """A hook that does ``action`` to the first flits for which ``when`` holds, and lists them."""

    def hook(passage):
        if len(hook.hit) < times and when(passage):
            hook.hit.append(passage)
            action(passage)

    hook.hit = []
    return hook


def flip(passage):
    passage.flip()


def mark(passage):
    passage.marked = True


def is_payload(passage):
    return passage.header.payload


def is_ack(passage):
    return passage.header.op == Op.ACK


def is_request(passage):
    return passage.header.op == Op.REQUEST


class Acks:
    """A hook that holds the partner's Acks at ``seq``, for as long as that is not None."""

    def __init__(self, bench):
        self.seq = bench.model.receiver.last
        bench.partner.to_dut = self

    def __call__(self, passage):
        if self.seq is not None and is_ack(passage):
            passage.rewrite(ack=self.seq)
