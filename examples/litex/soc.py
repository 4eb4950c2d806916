"""Two LiteX SoCs, whose RISC-V cores exchange data through podlink, under Verilator.

    pip install '.[litex]'
    python examples/litex/soc.py build/litex

It needs riscv64-unknown-elf-gcc. Both SoCs are one design with one program; a pin gives the id.
"""

import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from litex.build.generic_platform import GenericPlatform, Pins
from litex.soc.integration.common import get_mem_data
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import axi, wishbone
from migen import ClockDomain, ClockSignal, If, Instance, Memory, ResetSignal

from podlink_flow import verilator
from podlink_flow.gen import gen_files

HERE = Path(__file__).parent
TOP = "podlink"
MAP = {"SHARED": 0x8000_0000, "WINDOW": 0x9000_0000, "REGISTERS": 0xA000_0000, "PINS": 0xB000_0000}
PINS = {"clk": 1, "rst": 1, "id": 1, "verdict": 32, "tx": 75, "rx": 75, "tx_ctl": 65, "rx_ctl": 65}
COMMAND = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot")
AXI = {
    "aw": COMMAND,
    "w": ("data", "strb", "last"),
    "b": ("id", "resp"),
    "ar": COMMAND,
    "r": ("id", "data", "resp", "last"),
}
AXI_LITE = {
    "aw": ("addr",),
    "w": ("data", "strb"),
    "b": ("resp",),
    "ar": ("addr",),
    "r": ("data", "resp"),
}


def bus_ports(prefix, bus, channels):
    """The arguments of an ``Instance`` that join its ports ``prefix_*`` to a LiteX interface."""
    ports = {}
    for name, fields in channels.items():
        channel = getattr(bus, name)
        forward, back = "io" if (name in "br") == (prefix[0] == "m") else "oi"
        ports |= {f"{forward}_{prefix}_{name}{f}": getattr(channel, f) for f in ("valid", *fields)}
        ports[f"{back}_{prefix}_{name}ready"] = channel.ready
    return ports


def cable_ports(direction, name, pins, **widths):
    ports, at = {}, 0
    for field, width in widths.items():
        ports[f"{direction}_{name}_{field}"], at = pins[at : at + width], at + width
    return ports


def wide_wishbone():
    return wishbone.Interface(data_width=64, adr_width=29)


class Soc(SoCCore):
    def __init__(self, platform, program):
        pins = {name: platform.request(name) for name in PINS}
        self.clock_domains.cd_sys = ClockDomain()
        self.comb += [self.cd_sys.clk.eq(pins["clk"]), self.cd_sys.rst.eq(pins["rst"])]
        super().__init__(
            platform,
            100e6,
            cpu_type="vexriscv",
            cpu_variant="minimal",
            integrated_rom_size=0x1000,
            integrated_rom_init=program,
            with_uart=False,
        )
        self.add_pins(pins)

        outward, inward = (axi.AXIInterface(data_width=64, id_width=1) for _ in range(2))
        registers = axi.AXILiteInterface()
        window = wide_wishbone()  # LiteX widens Wishbone well, but not single AXI beats
        self.submodules += axi.Wishbone2AXI(window, outward)
        self.attach("WINDOW", window, 0x10000)
        self.attach("REGISTERS", registers, 0x2000)
        self.add_shared_memory(inward)
        frame = {"tdata": 64, "tkeep": 8, "tuser": 1, "tlast": 1, "tvalid": 1}
        self.specials += Instance(
            TOP,
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            **bus_ports("s_axi", outward, AXI),
            **bus_ports("m_axi", inward, AXI),
            **bus_ports("s_axil", registers, AXI_LITE),
            **cable_ports("o", "m_phy", pins["tx"], **frame),
            **cable_ports("i", "s_phy", pins["rx"], **frame),
            **cable_ports("o", "m_ctl", pins["tx_ctl"], tdata=64, tvalid=1),
            **cable_ports("i", "s_ctl", pins["rx_ctl"], tdata=64, tvalid=1),
            i_m_phy_tready=1,
            i_m_ctl_tready=1,
            i_phy_down=0,
        )

    def attach(self, name, bus, size):
        self.bus.add_slave(name.lower(), bus, SoCRegion(MAP[name], size, cached=False))

    def add_shared_memory(self, inward):
        """It has a port for the peer. On one bus, CPUs that wait for each other would deadlock."""
        words = Memory(64, 512)
        own, peers = (wishbone.SRAM(words, bus=wide_wishbone()) for _ in range(2))
        self.submodules += own, peers, axi.AXI2Wishbone(inward, peers.bus)
        self.attach("SHARED", own.bus, 0x1000)

    def add_pins(self, pins):
        """One word: a read gives the id, and a write sets ``verdict``."""
        bus = wishbone.Interface()
        self.attach("PINS", bus, 0x1000)
        self.comb += bus.dat_r.eq(pins["id"])
        self.sync += [
            bus.ack.eq(bus.cyc & bus.stb & ~bus.ack),
            If(bus.ack & bus.we, pins["verdict"].eq(bus.dat_w)),
        ]


def compile_program(folder):
    options = ["-march=rv32i", "-mabi=ilp32", "-Os", "-Wall", "-nostdlib", "-ffreestanding"]
    options += ["-Wl,-Ttext=0", "-fno-toplevel-reorder", "-fno-reorder-functions", "-I", folder]
    options += [f"-D{name}={address:#x}u" for name, address in MAP.items()]
    binary = folder / "program.bin"
    subprocess.run(
        ["riscv64-unknown-elf-gcc", *options, HERE / "program.c", "-o", folder / "program.elf"],
        check=True,
    )
    subprocess.run(
        ["riscv64-unknown-elf-objcopy", "-O", "binary", folder / "program.elf", binary], check=True
    )
    return get_mem_data(str(binary), endianness="little")


def main(folder):
    settings = {"width": 64, "address_bits": 32, "id_bits": 1, "atomics": False, "port.peers": 2}
    endpoint = gen_files("axi_endpoint", folder, settings, name=TOP)
    platform = GenericPlatform("", [(name, 0, Pins(n)) for name, n in PINS.items()], name="soc")
    soc = Soc(platform, compile_program(folder))
    soc.finalize()
    with chdir(folder):
        platform.get_verilog(soc.get_fragment(), name="soc").write("soc.v")
    sources = [
        HERE.absolute() / "two_socs.v",
        "soc.v",
        endpoint["verilog"],
        *(path for path, *_ in platform.sources),
    ]
    options = ["--binary", "-j", "0", "--top-module", "two_socs"]
    options += ["-MAKEFLAGS", "OPT_FAST=-O0", "-Wno-fatal", "-Wno-lint", "-Wno-style"]
    verilator.verilate([*options, *sources], folder)
    return subprocess.run([folder / "obj_dir" / "Vtwo_socs"], cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
