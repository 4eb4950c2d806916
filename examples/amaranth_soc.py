"""An SoC in Amaranth, whose endpoint is looped back: `python examples/amaranth_soc.py`.

A small controller sets the endpoint up, and then adds to a counter in "the other chip's" memory
with AXI5 atomics. The port has registers, so the same steps would do from a CPU.
"""

from amaranth.hdl import Array, Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import Out
from amaranth.sim import Simulator

from podlink.soc import AxiEndpoint, AxiEndpointConfig, register_addresses

WINDOW, ATOMIC_LOAD_ADD, ROUNDS = 0x8000, 0b100000, 3
SET_UP = {
    "axi_windows_0_base": WINDOW,
    "axi_windows_0_size_bits": 12,
    "axi_rules_0_read": 1,
    "axi_rules_0_write": 1,
}


class Soc(wiring.Component):
    """``fetched`` shows what each atomic returned, and ``done`` rises after the last."""

    fetched: Out(64)
    done: Out(1)

    def elaborate(self, platform):
        m = Module()
        port = {"peers": 2, "request_slots": 16, "response_slots": 16}
        config = AxiEndpointConfig(
            width=64, address_bits=16, windows=1, rules=1, slots=2, port=port
        )
        m.submodules.endpoint = endpoint = AxiEndpoint(config)
        for source, sink in ((endpoint.phy_o, endpoint.phy_i), (endpoint.ctl_o, endpoint.ctl_i)):
            m.d.comb += [sink.valid.eq(source.valid), sink.p.eq(source.p), source.ready.eq(1)]
        self.controller(m, endpoint)
        self.ram(m, endpoint.m_axi)
        return m

    def controller(self, m, endpoint):
        lite, axi, places = endpoint.s_axil, endpoint.s_axi, register_addresses(endpoint)
        step, rounds = Signal(range(len(SET_UP) + 1)), Signal(range(ROUNDS + 1))
        m.d.comb += [
            lite.aw.p.addr.eq(Array(places[name] for name in SET_UP)[step]),
            lite.w.p.data.eq(Array(SET_UP.values())[step]),
            lite.w.p.strb.eq(0xF),
            axi.aw.p.addr.eq(WINDOW + 8),
            axi.aw.p.size.eq(3),
            axi.aw.p.burst.eq(1),
            axi.aw.p.atop.eq(ATOMIC_LOAD_ADD),
            axi.w.p.data.eq(21),
            axi.w.p.strb.eq(0xFF),
            axi.w.p.last.eq(1),
            self.done.eq(rounds == ROUNDS),
        ]
        self.write(m, lite, step, step != len(SET_UP))
        self.write(m, axi, rounds, (step == len(SET_UP)) & endpoint.up & ~self.done)
        m.d.comb += axi.r.ready.eq(1)
        with m.If(axi.r.valid):
            m.d.sync += self.fetched.eq(axi.r.p.data)

    def write(self, m, bus, count, wanted):
        """Makes one write after another on ``bus`` while they are ``wanted``, and counts them."""
        waiting = Signal()
        m.d.comb += bus.b.ready.eq(1)
        for channel in (bus.aw, bus.w):
            m.d.sync += channel.valid.eq(wanted & ~waiting | channel.valid & ~channel.ready)
        m.d.sync += [waiting.eq((wanted | waiting) & ~bus.b.valid), count.eq(count + bus.b.valid)]

    def ram(self, m, axi):
        """Serves single beats, which is all that atomics need."""
        m.submodules.ram = ram = memory.Memory(shape=64, depth=16, init=[0, 100])
        write, read = ram.write_port(granularity=8), ram.read_port()
        writes = axi.aw.valid & axi.w.valid & ~axi.b.valid
        m.d.comb += [
            axi.aw.ready.eq(writes),
            axi.w.ready.eq(writes),
            write.addr.eq(axi.aw.p.addr[3:]),
            write.data.eq(axi.w.p.data),
            write.en.eq(axi.w.p.strb & writes.replicate(8)),
            axi.ar.ready.eq(~axi.r.valid),
            read.addr.eq(axi.ar.p.addr[3:]),
            read.en.eq(axi.ar.ready),
            axi.r.p.data.eq(read.data),
            axi.r.p.last.eq(1),
        ]
        m.d.sync += [
            axi.b.valid.eq(writes | axi.b.valid & ~axi.b.ready),
            axi.r.valid.eq(axi.ar.valid & axi.ar.ready | axi.r.valid & ~axi.r.ready),
        ]


def main():
    soc = Soc()

    async def watch(ctx):
        for _ in range(ROUNDS):
            (value,) = await ctx.changed(soc.fetched)
            print(f"the counter was {value}")

    simulator = Simulator(soc)
    simulator.add_clock(1e-9)
    simulator.add_testbench(watch)
    simulator.run()


if __name__ == "__main__":
    main()
