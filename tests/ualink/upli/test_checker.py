"""The protocol checker, on cycles that are written out here, and the parity of known beats."""

from collections import defaultdict
from dataclasses import replace

import pytest

from podlink_sim.cocotb.upli_checker import SENDERS, UpliChecker, UpliViolationError
from podlink_sim.codecs.upli import UpliRequest, UpliResponse, parity

WRITE = UpliRequest.write(60, bytes(8), tag=5, src=1, dst=2, vc=1)
READ = UpliRequest.read(0, 128, tag=6, src=1, dst=2)
ANSWER = UpliResponse.to(READ, [1, 2])
CREDIT = dict.fromkeys(["vld", "pool", *(f"{f}_{n}" for f in ("vc", "num") for n in range(4))], 0)


def trace():
    """A connection, a write and a read on port 0 of two, as {cycle: {channel: signals}}."""
    cycles = defaultdict(dict)
    for name in SENDERS:
        cycles[2][f"{name}_credit"] = CREDIT | {"vld": 1, "pool": 1, "num_0": 1}
    head, data = WRITE.beats()
    cycles[6] |= {"req": head, "orig_data": data[0]}
    cycles[8] |= {"req": READ.beats()[0], "orig_data": data[1]}
    cycles[9]["req_credit"] = CREDIT | {"vld": 1, "pool": 1, "vc_0": 1}
    cycles[11]["rd_rsp"], cycles[13]["rd_rsp"] = ANSWER.beats()
    cycles[12]["wr_rsp"] = UpliResponse.to(WRITE).beats()[0]
    return cycles


def check(cycles):
    checker, packets = UpliChecker(ports=2), []
    for cycle in range(16):
        given = cycles[cycle]
        levels = dict.fromkeys(checker.levels, int(cycle > 0)) | given.get("levels", {})
        beats, credits = {}, {}
        for name in SENDERS:
            beat = {"vld": 1, "pool": 1} | given[name] if name in given else None
            beats[name] = parity(name, beat) | beat if beat else {"vld": 0, "vld_parity": 0}
            credit = {"init_done": 3 * (cycle > 2)} | given.get(f"{name}_credit", CREDIT)
            credits[name] = parity("credit", credit) | credit
        packets += checker.step(levels, beats, credits)
    return packets


def test_legal_traffic_is_collected():
    assert check(trace()) == [READ, WRITE, UpliResponse.to(WRITE), ANSWER]


@pytest.mark.parametrize(
    ("cycle", "name", "change", "complaint"),
    [
        (0, "levels", {"comp_clk_ack": 1}, "completer: comp_clk_ack came before"),
        (0, "levels", {"orig_clk_req": 1}, "originator: orig_clk_req is high as reset ends"),
        (5, "levels", {"comp_clk_req": 0}, "completer: comp_clk_req fell"),
        (0, "req_credit", CREDIT | {"vld": 1}, "credits for req before the connection"),
        (2, "req_credit", {"vld": 4}, "credits for no port"),
        (2, "req_credit", {"parity": 1}, "req_credit_parity is wrong"),
        (2, "req_credit", {"num_0": 0}, "cycle 8, originator: a beat on req without a credit"),
        (2, "orig_data_credit", {"num_0": 0}, "cycle 6, .*without a credit for each beat"),
        (4, "req_credit", CREDIT | {"init_done": 0}, "init_done fell"),
        (4, "req", READ.beats()[0], "before init_done has held"),
        (9, "req_credit", {"vc_0": 2}, "not spent as that kind"),
        (6, "req", {"pool": 0}, "a beat on req without a credit"),
        (6, "req", {"vld_parity": 0}, "req_vld_parity is wrong"),
        (6, "orig_data", {"data_parity": 1}, "orig_data_data_parity is wrong"),
        (6, "req", {"addr": 252}, "not whole words of one block"),
        (6, "req", {"len": 0}, "has 2 beats, not 1"),
        (6, "req", {"cmd": 0x2B}, "reserved"),
        (6, "orig_data", {"byte_en": 1}, "outside the addressed range"),
        (6, "req", {"cmd": 0x03}, "orig_data without a request"),
        (8, "req", {"cmd": 0x28}, "during a burst"),
        (8, "req", {"port_id": 1}, "outside the time slot"),
        (8, "req", {"port_id": 2}, "names port 2"),
        (8, "req", {"tag": 5}, "tag 5 is in use"),
        (8, "orig_data", {"vld": 0}, "lacks a beat"),
        (8, "orig_data", {"last": 0}, "offset or last is wrong"),
        (8, "orig_data", {"vc": 0}, "not on its request's VC"),
        (12, "wr_rsp", {"vc": 0}, "no request awaits tag 5"),
        (13, "rd_rsp", {"status": 2}, "changed within a burst"),
        (13, "rd_rsp", {"vld": 0}, "lacks a beat"),
    ],
)
def test_each_rule_is_enforced(cycle, name, change, complaint):
    cycles = trace()
    cycles[cycle][name] = cycles[cycle].get(name, {}) | change
    with pytest.raises(UpliViolationError, match=complaint):
        check(cycles)


def test_lengths_and_enables_of_known_accesses():
    assert (WRITE.addr, WRITE.len, WRITE.byte_en) == (60, 1, (0xF << 60, 0xF))
    assert UpliRequest.write(64, bytes(128)).cmd == 0x29
    assert replace(UpliRequest.read(0x101, 2), cmd=0) == UpliRequest(cmd=0, addr=0x100, attr=0x06)
    assert (UpliRequest.read(3, 7).len, UpliRequest.read(3, 7).attr) == (2, 0x38)


def test_parity_is_even_and_leaves_out_asi_and_pool():
    head = dict.fromkeys(READ.beats()[0], 0) | {"vld": 1, "addr": 0x700, "asi": 1, "pool": 1}
    assert parity("req", head) == {"vld_parity": 1, "addr_parity": 1, "parity": 0}
    data = WRITE.beats()[1][0] | {"vld": 1, "data": 1 << 64 | 3 << 128 | 7 << 448}
    expected = {"vld_parity": 1, "fields_parity": 1, "byte_en_parity": 0, "data_parity": 0x82}
    assert parity("orig_data", data) == expected
