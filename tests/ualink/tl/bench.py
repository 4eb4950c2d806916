"""The transaction layer between its client and a link."""

import random
from collections import deque
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.ualink import TlRole
from podlink_sim.cocotb import bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake, Stalling, now_ns
from podlink_sim.codecs.ualink_dl_packing import TlFlit
from podlink_sim.codecs.ualink_tl import Parcel
from podlink_sim.codecs.ualink_tl_fields import WRITE_FULL, FullRequest, FullResponse

from .partner import KINDS, Partner, pool

PORTS = {"request": "req", "response": "rsp"}
ONES = (1 << 64) - 1
ROWS = {
    TlRole.ACCELERATOR: ("dst", "src"),
    TlRole.SWITCH: ("src", "dst"),
    TlRole.DIRECT: ("dst", "dst"),
}
REQUEST_NAMES = "command vc asi tag attr length metadata src dst num_beats".split()
RESPONSE_NAMES = "read vc tag status src dst offset".split()


def beats_of(parcel):
    """The beats of a client's packet, with noise wherever the core must ignore them."""
    field = parcel.field
    if is_request := isinstance(field, FullRequest):
        header = {name: getattr(field, name) for name in REQUEST_NAMES}
        header["address"] = field.address + random.getrandbits(2)
    else:
        header = {name: getattr(field, name) for name in RESPONSE_NAMES}
        header |= {"final": field.last, "num_beats": field.length}
        if field.beats != 1:
            header |= {"offset": random.getrandbits(2), "final": random.getrandbits(1)}
        if not field.read:
            header["num_beats"] = random.getrandbits(2)
    beats = []
    for n, data in enumerate(parcel.beats or [random.choice((None, random.randbytes(64)))]):
        beat = {f"header_{name}": value for name, value in header.items()}
        beat["tdata"] = int.from_bytes(data or random.randbytes(64), "little")
        beat |= {"poison": data is None, "tlast": n >= field.beats - 1}
        if is_request:
            enables = random.getrandbits(256) if parcel.enables is None else parcel.enables
            beat["tstrb"] = enables >> 64 * ((field.address // 64 + n) % 4) & ONES
        beats.append(beat)
    return beats


def parcel_of(beats):
    """The inverse, with checks of all that the ports promise."""
    headers = [{k[7:]: v for k, v in beat.items() if k.startswith("header_")} for beat in beats]
    header, enables = headers[0], None
    assert all(other == header for other in headers), "the header changes within a packet"
    if "command" in header:
        assert header["address"] % 4 == 0
        field = FullRequest(word_address=header.pop("address") // 4, **header)
        if field.has_enables:
            quarters = [(field.address // 64 + n) % 4 for n in range(len(beats))]
            enables = sum(b["tstrb"] << 64 * q for b, q in zip(beats, quarters, strict=True))
        assert field.command != WRITE_FULL or all(beat["tstrb"] == ONES for beat in beats)
    else:
        field = FullResponse(length=header.pop("num_beats"), last=header.pop("final"), **header)
        if field.beats > 1:
            assert field.last
            field = replace(field, last=0)
    assert len(beats) == max(1, field.beats)
    assert not any(beat["poison"] and (beat["tdata"] or not field.beats) for beat in beats)
    data = [None if beat["poison"] else beat["tdata"].to_bytes(64, "little") for beat in beats]
    return Parcel(field, tuple(data[: field.beats]), enables)


class Source(Stalling):
    """Offers the packets in ``queue``. ``times`` lists when each one's first beat was taken."""

    def __init__(self, dut, prefix, stall):
        self.handshake = Handshake(dut, prefix, dut.clk, stall, None)
        self.queue, self.times = deque(), []
        cocotb.start_soon(self._run())

    def send(self, *parcels):
        self.queue += map(beats_of, parcels)

    async def _run(self):
        while True:
            self.handshake.rest()
            while not self.queue:
                await self.handshake.edge
            while self.queue:
                for n, beat in enumerate(self.queue[0]):
                    await self.handshake.put(beat)
                    self.times += [now_ns()] * (n == 0)
                self.queue.popleft()


class Sink(Stalling):
    """Lists the packets that come out in ``parcels``, and hands each to ``serve``."""

    def __init__(self, dut, prefix, stall):
        self.handshake = Handshake(dut, prefix, dut.clk, stall, None)
        self.parcels, self.times, self.beats = [], [], []
        self.serve = lambda parcel: None
        cocotb.start_soon(self._run(dut))

    async def _run(self, dut):
        cocotb.start_soon(self._watch_gaps())
        while True:
            if (beat := await self.handshake.take(reset=dut.rst)) is None:
                self.beats.clear()
                continue
            self.times += [now_ns()] * (not self.beats)
            self.beats.append(beat)
            if beat["tlast"]:
                self.parcels.append(parcel_of(self.beats))
                self.beats.clear()
                self.serve(self.parcels[-1])

    async def _watch_gaps(self):
        while True:
            await self.handshake.valid.falling_edge
            assert not self.beats, "a gap within a packet"


class Bench:
    """The link's far end is ``partner``, or the core itself if that is None.

    ``flits`` lists what the core has sent, and ``injected`` goes in ahead of the far end's flits.
    """

    def __init__(self, dut, *, stall=0.0, role=TlRole.ACCELERATOR, compress=True):
        self.dut, self.config, self.role, self.stall = dut, bench_parameters(), role, stall
        self.sources = {kind: Source(dut, f"s_{PORTS[kind]}", stall) for kind in KINDS}
        self.sinks = {kind: Sink(dut, f"m_{PORTS[kind]}", stall) for kind in KINDS}
        self.partner, self.flits, self.injected = None, [], deque()
        self.mute = False  # the far end neither sends nor listens
        self._link = None
        dut.link_up.value = dut.drop.value = dut.s_flit_tvalid.value = dut.m_flit_tready.value = 0
        dut.settings_role.value = role.value
        dut.settings_compress_requests.value = dut.settings_compress_responses.value = compress

    @classmethod
    async def started(cls, dut, buffers=None, *, messages=0.0, shared=False, **options):
        """A running core, with a partner that has ``buffers``."""
        bench = cls(dut, **options)
        await start(dut)
        await bench.connect(bench.new_partner(buffers, messages=messages, shared=shared))
        return bench

    @classmethod
    async def looped(cls, dut, **options):
        """A running core that receives its own flits, as if from a twin with the same traffic."""
        bench = cls(dut, role=TlRole.DIRECT, **options)
        await start(dut)
        await bench.connect(None)
        return bench

    def new_partner(self, buffers=None, **options):
        receive_row, send_row = ROWS[self.role]
        rows = {"rows": self.config.cache_rows, "send_row": send_row, "receive_row": receive_row}
        return Partner(pool(64, 128) if buffers is None else buffers, **rows, **options)

    def link_up(self, partner):
        self.partner, self.mute = partner, False
        self.dut.link_up.value = 1
        self._link = [cocotb.start_soon(self._listen()), cocotb.start_soon(self._talk())]

    async def connect(self, partner):
        self.link_up(partner)
        await self.until(
            lambda: self.dut.status_running.value and (not partner or partner.released)
        )

    async def link_down(self, cycles=3):
        for task in self._link:
            task.cancel()
        self.injected.clear()
        self.dut.link_up.value = self.dut.m_flit_tready.value = 0
        await self.cycles(cycles)  # the last flit stays on offer, and must be ignored
        self.dut.s_flit_tvalid.value = 0

    async def _listen(self):
        self.wire = Handshake(self.dut, "m_flit", self.dut.clk, self.stall, None)
        await self.cycles(2)  # a DL is not ready at once
        while True:
            beat = await self.wire.take()
            assert not beat["poison"]
            flit = TlFlit(beat["tdata"].to_bytes(64, "little"), beat["tuser"], now_ns())
            self.flits.append(flit)
            if not self.partner:
                self._drive(flit)
            elif not self.mute:
                self.partner.receive(flit)

    async def _talk(self):
        port = Handshake(self.dut, "s_flit", self.dut.clk, self.stall, None)
        while True:
            flit = self.injected.popleft() if self.injected else None
            if not flit and self.partner and not self.mute and not port.stalls():
                flit = self.partner.send()
            if flit:
                self._drive(flit)
            elif self.partner:
                port.rest()
            elif not self.flits or self.flits[-1].time != now_ns():
                port.valid.value = 0
            await port.edge

    def _drive(self, flit):
        self.dut.s_flit_tvalid.value = 1
        self.dut.s_flit_tdata.value = int.from_bytes(flit.data, "little")
        self.dut.s_flit_tuser.value = flit.message

    async def cycles(self, count):
        await ClockCycles(self.dut.clk, count)

    async def until(self, condition):
        while not condition():
            await RisingEdge(self.dut.clk)

    def counter(self, name):
        return int(getattr(self.dut, f"counters_{name}").value)

    def troubles(self):
        """The ``bad_`` and ``drop_`` counters that are not 0."""
        names = [n[9:] for n in dir(self.dut) if n.startswith(("counters_bad", "counters_drop"))]
        return {name: self.counter(name) for name in names if self.counter(name)}

    def arriving(self, parcel):
        """``parcel`` as it should arrive from the core: a compressed response has no ``src``."""
        field = parcel.field
        compressed = isinstance(field, FullResponse) and not field.status
        if compressed and self.dut.settings_compress_responses.value:
            return replace(parcel, field=replace(field, src=0))
        return parcel

    async def exchange(self, outward, inward):
        """Sends parcels both ways, by kind, and checks that exactly those arrive."""
        partner = self.partner
        for kind in KINDS:
            for earlier in (partner.sent[kind], partner.received[kind], self.sinks[kind].parcels):
                earlier.clear()
            self.sources[kind].send(*outward.get(kind, ()))
            partner.to_send[kind] += inward.get(kind, ())
        for kind in KINDS:
            got, count = partner.received[kind], len(outward.get(kind, ()))
            await self.until(lambda got=got, count=count: len(got) >= count)
            got, count = self.sinks[kind].parcels, len(inward.get(kind, ()))
            await self.until(lambda got=got, count=count: len(got) >= count)
        await self.cycles(60)
        for kind in KINDS:
            assert_same(partner.received[kind], [*map(self.arriving, outward.get(kind, ()))])
            assert_same(self.sinks[kind].parcels, partner.sent[kind])

    def assert_all_credits_are_back(self):
        expected = pool(self.config.command_credits, self.config.data_credits)
        assert +self.partner.credits == expected


def assert_same(got, expected):
    for n, (one, other) in enumerate(zip(got, expected, strict=False)):
        assert one.field == other.field, f"packet {n}"
        assert one.beats == other.beats, f"the data of packet {n}, {one.field}"
        assert one.enables == other.enables, f"the enables of packet {n}, {one.field}"
    assert len(got) == len(expected)
