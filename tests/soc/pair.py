"""Two like endpoints on one cable, and what a driver does to set one up."""

from amaranth.lib import wiring
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiMaster, AxiRam

from podlink.lib.assembly import Assembly

from .axi import OKAY, stall_all

_CABLE = ("phy_o", "phy_i", "ctl_o", "ctl_i")
_UNUSED = ("phy_down", "stop", "rs")


class Pair(Assembly):
    """Has each port of ``make()`` twice, as ``a_*`` and ``b_*``, but for those of the cable."""

    def __init__(self, make):
        ends = {"a": make(), "b": make()}
        own = ends["a"].signature.members
        shown = [name for name in own if name not in _CABLE + _UNUSED]
        super().__init__({f"{end}_{name}": own[name] for end in ends for name in shown})
        for end, other in ("ab", "ba"):
            core = self.add(end, ends[end])
            for name in shown:
                show(self, f"{end}_{name}", core, name)
            for kind in {"phy", "ctl"} & {name[:3] for name in own}:
                source, sink = getattr(core, f"{kind}_o"), getattr(ends[other], f"{kind}_i")
                self.tie(sink.valid, source.valid)
                self.tie(source.ready, 1)
                self.tie(
                    sink.p.as_value()[: len(source.p.as_value())] if kind == "phy" else sink.p,
                    source.p,
                )


def show(assembly, outer, core, inner):
    """Ties a port of ``assembly`` to one of its part ``core``."""
    member = core.signature.members[inner]
    outside, inside = (
        wiring.Signature({name: member}).flatten(owner)
        for name, owner in ((outer, assembly), (inner, core))
    )
    for (_, leaf, mine), (_, _, its) in zip(outside, inside, strict=True):
        assembly.tie(*((its, mine) if leaf.flow == wiring.In else (mine, its)))


class Registers:
    """The registers of ``addresses`` by name. ``set`` splits a wide one into its halves."""

    def __init__(self, dut, port, addresses, stall=0.0):
        bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, port), dut.clk, dut.rst)
        self.bus, self.addresses = stall_all(bus, stall), addresses

    async def write(self, name, value):
        return (await self.bus.write(self.addresses[name], value.to_bytes(4, "little"))).resp

    async def set(self, prefix="", **values):
        for name, value in values.items():
            halves = {"_lo": value % 2**32, "_hi": value >> 32}
            for half, part in ({"": value} if prefix + name in self.addresses else halves).items():
                assert await self.write(prefix + name + half, int(part)) == OKAY

    async def get(self, name):
        reply = await self.bus.read(self.addresses[name], 4)
        assert reply.resp == OKAY
        return int.from_bytes(reply.data, "little")

    async def until(self, name, value):
        while await self.get(name) != value:
            pass


class Chip:
    """One end of a :class:`Pair` of ``axi_endpoint``: a CPU's two buses, and a memory."""

    WINDOW, SIZE = 0x10_0000_0000, 1 << 20

    def __init__(self, dut, end, addresses, stall=0.0):
        models = dut.clk, dut.rst
        self.cpu = stall_all(AxiMaster(AxiBus.from_prefix(dut, f"{end}_s_axi"), *models), stall)
        ram = AxiRam(AxiBus.from_prefix(dut, f"{end}_m_axi"), *models, size=self.SIZE)
        self.memory = stall_all(ram, stall)
        self.registers = Registers(dut, f"{end}_s_axil", addresses)
        self.xpu, self.irq = "ab".index(end), getattr(dut, f"{end}_irq")
        getattr(dut, f"{end}_s_axi_awatop").value = 0

    async def set_up(self):
        registers, peer = self.registers, 1 - self.xpu
        if "port_tl_settings_role" in registers.addresses:
            await registers.set(
                "port_tl_settings_", role=2, compress_requests=1, compress_responses=1
            )
        await registers.set("port_", xpu=self.xpu, soft_reset=1)
        await registers.until("port_soft_reset", 0)
        await registers.set("axi_windows_0_", base=self.WINDOW, peer=peer, size_bits=21)
        await registers.set("axi_rules_0_", last=self.SIZE - 1, peer=peer, read=1, write=1)
        await registers.until("port_up", 1)
