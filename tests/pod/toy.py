"""A toy fabric, for testing the harness by itself.

Two XPUs hand each other their requests and responses through one register each way. Beside that,
each sends frames and ordered sets of no meaning, as its inputs say, and counts what it receives.
"""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import SkidBuffer, fire, forward, packets
from podlink.memory.port import request_layout, response_layout, transaction_port
from podlink_flow.ports import flat_ports
from podlink_sim.pod.ethernet_pod import wire
from podlink_sim.pod.pod import Pod, line

WIDTH = 512
LANES = WIDTH // 8
COUNTERS = ("beats", "first_beat_at", "sets", "wrong_sets", "sets_in_head", "sets_in_tail", "ones")
COUNTERS += ("down", "down_at", "beats_while_down", "beats_since_down", "frames", "skips")


class Toy(wiring.Component):
    def __init__(self):
        requests = stream.Signature(request_layout(WIDTH))
        responses = stream.Signature(response_layout(WIDTH))
        super().__init__(
            {
                **transaction_port(WIDTH),
                "ask_o": Out(requests),
                "ask_i": In(requests),
                "answer_o": Out(responses),
                "answer_i": In(responses),
                "phy_o": Out(packets(WIDTH, preamble=24)),
                "phy_i": In(packets(WIDTH, always_ready=True, preamble=24)),
                "ctl_o": Out(stream.Signature(64)),
                "ctl_i": In(stream.Signature(64, always_ready=True)),
                "phy_down": In(1),
                "frame_bytes": In(16),  # 0 for no frames
                "send_sets": In(1),
                "run_dry": In(1),
                "lose_answers": In(1),
                "stay_down": In(1),
                "cheat": In(1),  # an output then follows an input
                "up": Out(1),
                "follower": Out(1),
                "counters": Out(counter_layout(dict.fromkeys(COUNTERS, ""))),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.up.eq(~self.stay_down)
        m.d.comb += self.follower.eq(self.cheat & self.req_i.valid)
        self._relay(m, self.req_i, self.ask_o, flip=1)
        self._relay(m, self.ask_i, self.req_o)
        self._relay(m, self.rsp_i, self.answer_o, flip=1)
        self._relay(m, self.answer_i, self.rsp_o, lose=self.lose_answers)
        self._talk(m)
        self._listen(m)
        return m

    def _relay(self, m, source, sink, flip=0, lose=0):
        m.submodules += (buffer := SkidBuffer(source.payload.shape()))
        forward(m, source, buffer.i)
        forward(m, buffer.o, sink)
        m.d.comb += [
            buffer.i.p.peer.eq(source.p.peer ^ flip),
            buffer.i.valid.eq(source.valid & ~lose),
        ]

    def _talk(self, m):
        size, sent, paused = Signal(16), Signal(16), Signal()
        m.d.sync += [size.eq(self.frame_bytes), self.ctl_o.valid.eq(self.send_sets)]
        left = (size - sent)[:16]
        m.d.comb += [
            self.phy_o.valid.eq((size != 0) & ~paused),
            self.phy_o.p.last.eq(left <= LANES),
            self.phy_o.p.keep.eq(Mux(left < LANES, (1 << left[:6]) - 1, -1)),
        ]
        number = Signal(24)
        count(m, number, fire(self.phy_o) & self.phy_o.p.last)
        m.d.comb += self.phy_o.p.preamble.eq(number)
        with m.If(fire(self.phy_o)):
            m.d.sync += [sent.eq(Mux(self.phy_o.p.last, 0, sent + LANES)), paused.eq(self.run_dry)]

    def _listen(self, m):
        counters, beats = self.counters, Signal(16)
        with m.If(self.phy_i.valid):
            m.d.sync += beats.eq(Mux(self.phy_i.p.last, 0, beats + 1))
        starts, expected = self.phy_i.valid & (beats == 0), Signal(24)
        with m.If(starts):
            m.d.sync += expected.eq(self.phy_i.p.preamble + 1)
        count(m, counters.frames, starts)
        count(m, counters.skips, starts & (self.phy_i.p.preamble != expected))
        count(m, counters.beats, self.phy_i.valid)
        count(m, counters.ones, self.phy_i.valid & self.phy_i.p.data.any())
        count(m, counters.first_beat_at, (counters.beats == 0) & ~self.phy_i.valid)
        count(m, counters.down, self.phy_down)
        count(m, counters.down_at, (counters.down == 0) & ~self.phy_down)
        count(m, counters.beats_while_down, self.phy_down & (self.phy_i.valid | self.ctl_i.valid))
        ends_first = (counters.down != 0) & self.phy_i.valid & self.phy_i.p.last
        whole = Signal()  # a frame has ended since the outage
        m.d.sync += whole.eq(whole | ends_first)
        count(m, counters.beats_since_down, (counters.down != 0) & self.phy_i.valid & ~whole)
        count(m, counters.sets, self.ctl_i.valid)
        count(m, counters.wrong_sets, self.ctl_i.valid & self.ctl_i.payload.any())
        count(m, counters.sets_in_head, self.ctl_i.valid & (beats > 0) & (beats < 3))
        count(m, counters.sets_in_tail, self.ctl_i.valid & (beats > 4))


def toy_pod(scenario, **inputs):
    """Two toys. ``inputs`` are tied on XPU 0."""
    toys = {"xpu0": Toy(), "xpu1": Toy()}
    wires = []
    for near, far in ("xpu0", "xpu1"), ("xpu1", "xpu0"):
        wires.append(wire(scenario, 0, f"{near}.m", f"{far}.s", f"{far}.phy_down", capture=True))
        for port in flat_ports(toys[near]):
            if port.is_input and port.name.split("_")[1:2] in (["ask"], ["answer"]):
                other = {"s": "m", "m": "s"}[port.name[0]] + port.name[1:]
                ends = {"sink": f"{near}.{port.name}", "source": f"{far}.{other}", "from": 0}
                wires.append(line("wire", **ends, at=0, width=port.width))
    ties = {f"xpu0.{name}": value for name, value in inputs.items()}
    return Pod(components=toys, ties=ties, wires=wires, up=["xpu0.up", "xpu1.up"], timeout=2000)
