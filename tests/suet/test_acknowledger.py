"""What takes too many packets to reach through the whole endpoint."""

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.suet import SuetEndpointConfig
from podlink.suet.acknowledger import Acknowledger
from podlink_sim.cocotb import run_bench, start
from podlink_sim.cocotb.handshake import Handshake, now_ns

CONFIG = SuetEndpointConfig(width=64, peers=2, response_slots=16, ack_delay=4095)


@cocotb.test(timeout_time=10, timeout_unit="us")
@cocotb.parametrize(psn=[0x7000, 0x8001])
async def an_ack_is_on_time_however_long_ago_one_last_rode(dut, psn):
    beats = {
        "s_restart": {"psn": psn},
        "s_accepted": {"psn": psn},
        "s_outcome": {},
        "s_reply": {"ends_packet": 1},
    }
    streams = {name: Handshake(dut, name, dut.clk, 0.0, 1) for name in beats}
    for each in streams.values():
        each.rest()
    dut.numbering_data_told.value, dut.m_free_tready.value = 0, 1
    await start(dut)
    for name, beat in beats.items():
        await streams[name].put(beat)
        streams[name].rest()
        if name == "s_outcome":
            executed = now_ns()
        await ClockCycles(dut.clk, 2)
    await RisingEdge(dut.m_urgent_tvalid)
    assert now_ns() - executed == CONFIG.ack_delay


def test_acknowledger(tmp_path):
    run_bench(Acknowledger(CONFIG), __name__, tmp_path)
