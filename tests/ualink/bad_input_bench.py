"""Each kind of bad flit is counted and survived, or takes the link down and says why."""

from dataclasses import replace

from podlink.ualink import DownReason, LinkState
from podlink_sim.codecs.ualink_dl import Body, Op, seal

from .bench import Acks, Bench, is_ack, is_payload, once, test


async def survive(dut, harms, when=is_payload):
    """Does each harm to one flit, in the midst of traffic."""
    bench = await Bench.online(dut)
    for harm in harms:
        bench.partner.to_dut = hook = once(harm, when)
        await bench.finish(5, 25)
        assert hook.hit
    return bench


def resize(beats):
    def harm(passage):
        passage.data = (passage.data * 4)[: 64 * beats]

    return harm


@test
async def a_flipped_bit_anywhere_fails_the_crc(dut):
    # The first and last bit, a segment header, a split sector, the header, and the CRC itself.
    places = [0, 8 * 67, 8 * 131 + 7, 8 * 323 + 4, 8 * 624, 8 * 626 + 4, 8 * 627, 8 * 636, 5119]
    bench = await survive(dut, [lambda passage, bit=bit: passage.flip(bit) for bit in places])
    bench.expect(bad_crc=len(places))


@test
async def a_reserved_op_makes_a_bad_flit(dut):
    harms = [lambda p, op=op: p.rewrite(op=op, seq=p.seq) for op in range(4, 8)]
    harms.append(lambda p: p.rewrite(op=Op.REPLAYED, payload=False, seq=p.seq))
    (await survive(dut, harms)).expect(bad_op=5)


@test
async def number_zero_makes_a_bad_flit(dut):
    harms = [lambda p, op=op: p.rewrite(op=op, seq=0) for op in (Op.EXPLICIT, Op.REPLAYED)]
    harms += [
        lambda p, op=op: p.rewrite(op=op, seq=p.seq % 8, ack=0) for op in (Op.ACK, Op.REQUEST)
    ]
    (await survive(dut, harms)).expect(bad_zero_number=4)


@test
async def a_flit_of_the_wrong_length_harms_no_neighbour(dut):
    lengths = [1, 2, 5, 9, 11, 20, 26]
    (await survive(dut, map(resize, lengths))).expect(bad_length=len(lengths))


@test
async def a_run_of_one_beat_flits_is_counted(dut):
    bench = await Bench.online(dut)
    bench.send(0, 200)
    await bench.flit_times(3)
    bench.partner.to_dut = once(resize(1), times=8)
    await bench.finish()
    bench.expect(bad_length=8)


@test
async def commands_out_of_range_are_ignored(dut):
    bench = await Bench.online(dut)
    await bench.finish(40, 0)
    acks = Acks(bench)
    bench.send(30)
    await bench.flit_times(10)
    acked, newest = acks.seq, bench.model.receiver.last
    wrong = [(Op.ACK, seq) for seq in (newest + 1, acked - 1, 255, 300, 510)]
    wrong += [(Op.REQUEST, seq) for seq in (newest + 2, acked, 255, 300, 511)]
    commands = iter(wrong)

    def hook(passage):
        if is_ack(passage):
            op, seq = next(commands, (Op.ACK, acked))
            passage.rewrite(op=op, ack=seq)

    bench.partner.to_dut = hook
    await bench.flit_times(16)
    assert dut.status_unacknowledged.value == newest - acked
    bench.partner.to_dut = None
    await bench.finish()
    bench.expect(bad_ack=5, bad_request=5)


@test
async def reserved_bits_and_the_body_of_a_nop_are_ignored(dut):
    def scribble(passage):
        data = bytearray(passage.data if is_payload(passage) else b"\xff" * 640)
        data[624:627] = 0xFF, passage.data[625], passage.data[626] | 0x0E * passage.header.explicit
        for place in range(67, 640, 128):
            data[place] |= 0x02 | 0x0C * (not data[place] & 0x10) | 0x60 * (not data[place] & 0x80)
        passage.data = seal(bytes(data))

    bench = await Bench.online(dut)
    bench.partner.to_dut = scribble
    for count in 1, 3, 10, 50:
        await bench.finish(0, count)
    bench.expect()


@test
async def a_slot_with_no_room_takes_the_link_down(dut):
    def overfill(passage):  # segment 3 of a full flit has 31 sectors, and by then a long carry
        headers = bytes(header | 0x90 for header in passage.flit.body.segment_headers)
        passage.data = replace(passage.flit, body=Body(passage.flit.body.sectors, headers)).encode()

    def has_one_slot(passage):
        return bench.model.to_send and any(
            h & 0x90 == 0x10 for h in passage.flit.body.segment_headers
        )

    bench = await Bench.online(dut)
    bench.partner.to_dut = once(overfill, has_one_slot)
    bench.send(0, 200)
    await bench.until(lambda: not dut.link_up.value, within=40)
    await bench.flit_times(10)
    assert (bench.state, bench.down_reason) == (LinkState.IDLE, DownReason.RX_CONTAINMENT)
    assert (bench.count("bad_slot"), bench.count("link_downs")) == (1, 1)
    bench.forget()
    await bench.pulse(dut.hold_idle)
    await bench.opened()
    await bench.finish()
