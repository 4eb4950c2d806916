"""The worked flits, byte for byte on the core's own ports, and its exact latency."""

import cocotb
from cocotb.triggers import ClockCycles, FallingEdge

from podlink_sim.codecs.ualink_dl import next_seq
from podlink_sim.codecs.ualink_dl_messages import DeviceId, NoOp, TlRate

from . import worked_flits as worked
from .bench import Acks, Bench, is_payload, test


@test
async def it_begins_with_the_worked_nops(dut):
    bench = await Bench.start(dut)
    await bench.flit_times(12)
    flits = [passage.data for passage in bench.partner.flits_from_dut[:10]]
    assert flits == [*[worked.D] * 6, worked.A, *[worked.D] * 3]


@test
@cocotb.parametrize(first=["B", "E"])
async def it_reads_the_worked_flits(dut, first):
    """They are numbers 1 and 2, so once the channel is open, the numbers must wrap."""
    script = [worked.A, worked.D, getattr(worked, first), worked.C]

    def play(passage):
        if script:
            passage.data = script.pop(0)
            bench.model.sender.newest = bench.model.sender.acked = 511 if script else 2

    bench = await Bench.online(dut)
    while bench.model.sender.newest != 511:
        bench.management.send(NoOp())
        await bench.until(lambda: not bench.management.words)
    await bench.rest()
    bench.partner.strict = False
    bench.partner.to_dut = play
    await bench.flit_times(16)
    assert bench.sink.received == worked.TL
    assert bench.heard(TlRate) == [TlRate(ack=1)]
    bench.expect(bad_ack=1, bad_request=int(first == "E"))


@test
async def it_writes_the_worked_flits(dut):
    """They are numbers 1 and 2, and explicit. With a full buffer, an Ack sets when each goes."""
    bench = await Bench.online(dut, settings_rate=40_000)
    flits = bench.partner.flits_from_dut

    async def answer_up_to(seq):  # each answer is a flit that leaves no carry
        while left := seq - bench.model.receiver.last:
            bench.management.send(DeviceId())
            await bench.flit_times(1 if left > 10 else 8)

    async def release(lead):
        """Frees one entry, so many flits ahead of an explicit one. Returns how long that took."""
        await bench.until(lambda: (len(flits) + lead) % 7 == 6)
        acks.seq, before = next_seq(acks.seq), len(flits)
        await bench.until(lambda: is_payload(flits[-1]), within=8)
        return len(flits) - 1 - before

    await answer_up_to(255)
    acks = Acks(bench)
    await answer_up_to(510)
    bench.management.send(DeviceId())
    await bench.flit_times(5)
    lead = await release(3)
    assert flits[-1].seq == 511

    bench.source.to_send += worked.TL[:11]
    await bench.flit_times(2)
    await release(lead)
    assert flits[-1].data == worked.B

    dut.settings_rate.value = 31250
    await bench.flit_times(2)
    releasing = cocotb.start_soon(release(lead))
    while bench.source.to_send:
        await FallingEdge(dut.clk)
    await ClockCycles(dut.clk, 1)
    bench.source.to_send.append(worked.TL[11])
    await releasing
    assert flits[-1].data == worked.C


@test
async def a_lone_tl_flit_waits_for_no_other(dut):
    """In whichever slot it comes, it leaves with the DL flit that is being packed."""
    bench = await Bench.online(dut)
    flits, waits = bench.partner.flits_from_dut, []
    for _ in range(10):
        bench.send(1)
        await ClockCycles(dut.clk, 51)
        last = next(passage for passage in reversed(flits) if is_payload(passage))
        waits.append(last.time - bench.source.sent[-1].time)
    assert sorted(waits) == list(range(8, 18))


@test
async def tl_flits_leave_as_soon_as_their_dl_flit_is_checked(dut):
    bench = await Bench.online(dut)
    before = len(bench.partner.flits_to_dut)
    await bench.finish(0, 9)
    (carrier,) = filter(is_payload, bench.partner.flits_to_dut[before:])
    assert [flit.time - (carrier.time + 10) for flit in bench.sink.received] == [
        *range(7, 14),
        *(15, 16),  # segment 3 is a sector short, so these two end a beat later
    ]


@test
async def sixteen_dl_flits_carry_157_tl_flits_both_ways(dut):
    bench = await Bench.online(dut)
    await bench.finish(400, 400)
    for flits in bench.source.sent, bench.sink.received:
        assert {flits[n + 157].time - flits[n].time for n in range(20, 200)} == {160}
    bench.expect()
