"""A cable from a port back to itself, so that one core is both ends of an exchange."""

import random

import cocotb
from cocotb.triggers import RisingEdge

from podlink_sim.cocotb import start
from podlink_sim.cocotb.handshake import payload_names
from tests.ualink.upli.traffic import counts, until

XPU = 3


class Loop:
    """Damages the share ``noise`` of the beats. ``frames`` lists what was sent, with its FCS."""

    def __init__(self, dut):
        self.dut, self.noise, self.frames = dut, 0.0, []

    @classmethod
    async def connect(cls, dut, **inputs):
        loop = cls(dut)
        inputs = {"xpu": XPU, "timeout": 0, "retries": 0, "s_connect_tvalid": 0} | inputs
        for name, value in (inputs | {"m_phy_tready": 1, "m_ctl_tready": 1}).items():
            dut[name].value = value
        dut.s_phy_tvalid.value = dut.s_ctl_tvalid.value = 0
        await start(dut)
        cocotb.start_soon(loop._run())
        await until(dut, lambda: dut.up.value == 1)
        return loop

    async def _run(self):
        dut, frame = self.dut, b""
        names = {stream: payload_names(dut, f"m_{stream}") for stream in ("phy", "ctl")}
        while True:
            await RisingEdge(dut.clk)
            for stream, pins in names.items():
                dut[f"s_{stream}_tvalid"].value = valid = dut[f"m_{stream}_tvalid"].value
                for pin in pins if valid else ():
                    dut[f"s_{stream}_{pin}"].value = dut[f"m_{stream}_{pin}"].value
            if dut.m_phy_tvalid.value:
                word = int(dut.m_phy_tdata.value)
                dut.s_phy_tdata.value = word ^ (random.random() < self.noise)
                frame += word.to_bytes(64, "little")[: int(dut.m_phy_tkeep.value).bit_length()]
                if dut.m_phy_tlast.value:
                    self.frames.append(frame)
                    frame = b""


def faults(dut):
    return [name for name in counts(dut) if name.startswith(("drop_", "bad_", "requests_"))]
