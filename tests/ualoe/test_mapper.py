"""The mapper, between a station's streams and the commands of the codec."""

import random
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles

from podlink.ualoe.mapper import Mapper, MapperConfig
from podlink_sim.cocotb import run_bench, start
from podlink_sim.cocotb.handshake import Handshake, now_ns
from podlink_sim.codecs.fields import Reader
from podlink_sim.codecs.sue import SueCommand
from podlink_sim.codecs.ualoe import (
    REQUEST_CONTROL,
    RESPONSE_CONTROL,
    encode_request,
    encode_response,
)
from podlink_sim.codecs.upli import UpliCommand, UpliRequest, UpliResponse
from tests.ualink.upli.traffic import counts

from . import worked
from .traffic import random_upli_request, random_upli_response

XPU, PEERS = 1, 5
bench = cocotb.test(timeout_time=20, timeout_unit="us")


def packet_beats(packet):
    """A UPLI packet on a station's stream. Of one without data, the rest does not count."""
    header = {name: getattr(packet, name) for name in ("vc", "tag", "src", "dst")}
    header["num_beats"] = max(0, len(packet.data) - 1)
    beats = [
        {"tdata": word, "poison": packet.poison >> n & 1} for n, word in enumerate(packet.data)
    ]
    if isinstance(packet, UpliRequest):
        header |= {"command": packet.cmd, "address": packet.addr, "length": packet.len}
        header |= {"attr": packet.attr, "metadata": packet.meta_data, "asi": packet.asi}
        beats = [beat | {"tstrb": lanes} for beat, lanes in zip(beats, packet.byte_en, strict=True)]
    else:
        header |= {"read": bool(beats), "status": packet.status, "offset": packet.offset}
        header["final"] = bool(beats) and packet.last
    fields = {f"header_{name}": int(value) for name, value in header.items()}
    return [beat | fields for beat in beats or [{}]]


def command_beats(command, peer):
    lane = command.control[11] % 64 if len(command.control) > 11 and command.data else 0
    image = bytes(lane) + command.data
    fields = {"peer": peer, "control": int.from_bytes(command.control, "little")}
    fields |= {"control_words": len(command.control) // 2, "size": len(command.data)}
    words = [int.from_bytes(image[at : at + 64], "little") for at in range(0, len(image), 64)]
    return [fields | {"tdata": word} for word in words] or [fields]


def commands_of(packet):
    return encode_request(packet) if isinstance(packet, UpliRequest) else [encode_response(packet)]


class Path:
    """One of the mapper's four paths. ``run`` gives it packets, and checks what leaves."""

    def __init__(self, dut, source, sink, stall):
        self.source, self.sink = (Handshake(dut, n, dut.clk, stall, None) for n in (source, sink))
        self.source.rest()
        self.sink.ready.value = 0

    async def run(self, given, wanted):
        """Returns the cycles that it took."""
        began, sender = now_ns(), cocotb.start_soon(self._send(given))
        for packet in wanted:
            for n, beat in enumerate(packet, 1):
                found = await self.sink.take()
                assert found["tlast"] == (n == len(packet))
                if found["tlast"] or "control" not in beat:
                    assert {name: found[name] for name in beat} == beat
                else:  # a command's fields count on its last beat
                    assert found["tdata"] == beat["tdata"]
        self.sink.ready.value = 0
        await sender
        return now_ns() - began

    async def _send(self, packets):
        for packet in packets:
            for n, beat in enumerate(packet, 1):
                noise = {
                    name: random.getrandbits(len(pin)) for name, pin in self.source.pins.items()
                }
                await self.source.put(noise | beat | {"tlast": int(n == len(packet))})
        self.source.rest()

    async def encodes(self, packets):
        wanted = [command_beats(each, p.dst) for p in packets for each in commands_of(p)]
        return await self.run(map(packet_beats, packets), wanted)

    async def decodes(self, packets):
        given = [command_beats(each, p.src) for p in packets for each in commands_of(p)]
        return await self.run(given, map(packet_beats, packets))


async def paths(dut, stall=0.0):
    """Requests out, responses out, requests in, responses in."""
    ends = ("s_req", "m00_cmd"), ("s_rsp", "m01_cmd"), ("s00_cmd", "m_req"), ("s01_cmd", "m_rsp")
    found = [Path(dut, *pair, stall) for pair in ends]
    dut.xpu.value = XPU
    await start(dut)
    return found


def changed(command, data=None, **fields):
    """``command`` with other fields, or with as much other ``data`` as its length then says."""
    layout = REQUEST_CONTROL if len(command.control) == REQUEST_CONTROL.size else RESPONSE_CONTROL
    fields = layout.read(Reader(command.control)) | ({"length": len(data)} if data else {}) | fields
    return SueCommand(control=layout.pack(**fields), data=command.data if data is None else data)


@bench
async def the_worked_packets_are_the_known_bytes(dut):
    requests_out, responses_out, requests_in, responses_in = await paths(dut)
    responses = [(packet, [command]) for packet, command in worked.RESPONSES]
    for out, back, cases in (
        (requests_out, requests_in, worked.REQUESTS),
        (responses_out, responses_in, responses),
    ):
        for packet, commands in cases:
            await out.run([packet_beats(packet)], [command_beats(each, 1) for each in commands])
            await back.run([command_beats(each, 2) for each in commands], [packet_beats(packet)])


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def random_packets_on_all_four_paths(dut, stall):
    requests_out, responses_out, requests_in, responses_in = await paths(dut, stall)
    requests = [random_upli_request(dst=random.getrandbits(10)) for _ in range(300)]
    responses = [random_upli_response(dst=random.getrandbits(10)) for _ in range(100)]

    def arriving(packets):
        return [replace(each, src=random.randrange(PEERS), dst=XPU) for each in packets]

    runs = [requests_out.encodes(requests), requests_in.decodes(arriving(requests))]
    runs += [responses_out.encodes(responses), responses_in.decodes(arriving(responses))]
    for task in [cocotb.start_soon(run) for run in runs]:
        await task
    await ClockCycles(dut.clk, 3)
    assert counts(dut) == {"masked_sent": sum(len(encode_request(r)) - 1 for r in requests)}


@bench
async def latency_and_rate(dut):
    requests_out, responses_out, requests_in, responses_in = await paths(dut)
    await ClockCycles(dut.clk, PEERS)
    ends = {"src": 2, "dst": XPU}
    read, write = UpliRequest.read(0, 256, **ends), UpliRequest.write(0, bytes(256), **ends)
    assert await requests_out.encodes([read] * 20) == 20 + 2
    assert await requests_out.encodes([write] * 20) == 80 + 3 + 2
    assert await requests_in.decodes([write, read] * 20) == 100 + 2
    responses = [UpliResponse(data=(1, 2, 3, 4), **ends), UpliResponse(**ends)] * 20
    assert await responses_out.encodes(responses) == 100 + 1
    assert await responses_in.decodes(responses) == 100 + 1


@bench
async def other_peers_may_come_between_a_request_and_its_enables(dut):
    _, _, path, _ = await paths(dut, 0.2)
    writes = [
        UpliRequest.write(0, bytes(200), random.getrandbits(200), src=peer, dst=XPU, tag=7)
        for peer in range(PEERS)
    ]
    given = [command_beats(encode_request(w)[half], w.src) for half in (0, 1) for w in writes]
    await path.run(given, map(packet_beats, writes))


@bench
async def damaged_enables_stay_within_their_write(dut):
    """The station poisons a beat whose enables have a parity error, and passes them on."""
    out, _, back, _ = await paths(dut)
    full = UpliRequest.write(0, bytes(64), poison=1, src=2, dst=XPU)
    holed = replace(full, byte_en=(2**64 - 2,))
    await out.run([packet_beats(holed)], [command_beats(*encode_request(full), XPU)])
    short = UpliRequest.write(8, bytes(4), poison=1, src=2, dst=XPU)
    stray = encode_request(replace(short, byte_en=(0x1F80,)))
    await back.run([command_beats(each, 2) for each in stray], [packet_beats(short)])


@bench
async def what_upli_does_not_allow_is_dropped(dut):
    _, _, path, _ = await paths(dut, 0.2)
    good, (write,) = worked.REQUESTS[0]
    (read,), (enables, masked) = worked.REQUESTS[1][1], worked.REQUESTS[2][1]
    (full,) = encode_request(UpliRequest.write(0, bytes(64)))
    bad = [
        replace(write, control=write.control[:-2]),
        *(
            changed(write, **{name: 1})
            for name in ("ac", "version", "ehl", "length_high", "masked")
        ),
        *(changed(write, **{name: 4}) for name in ("opcode", "length", "len", "word")),
        changed(write, address=1 << 57 | 0x3E),
        changed(write, address=0xFE),  # leaves its block
        changed(write, cmd=0x2B, opcode=0x32),  # is reserved
        changed(write, cmd=UpliCommand.ATOMIC_R, opcode=4),  # has two beats
        changed(write, b"", length=0),
        changed(write, bytes(254), cmd=0x2C, opcode=0x32, len=63),  # has five beats
        changed(read, b"x"),
        changed(read, masked=1),
        changed(read, len=63),
        changed(full, bytes(63)),
        changed(full, masked=1),
        changed(masked, bytes(60)),
        changed(enables, bytes(9)),
        changed(enables, bytes(40)),
    ]
    orphans = [
        [masked],
        [changed(enables, tag=1), masked],
        [changed(enables, bytes(16)), masked],
        [enables, bad[0], masked],
    ]
    for commands in [[each] for each in bad] + orphans:
        await path.run([command_beats(c, 2) for c in (*commands, write)], [packet_beats(good)])
    await ClockCycles(dut.clk, 3)
    assert counts(dut) == {"drop_bad_request": len(bad) + 1, "drop_no_enables": len(orphans)}


@bench
async def a_malformed_response_is_dropped(dut):
    *_, path = await paths(dut, 0.2)
    good, command = worked.RESPONSES[1]
    bad = [changed(command, **{name: 3}) for name in ("opcode", "version", "ehl", "length")]
    bad += [changed(command, bytes(100)), replace(command, control=command.control + bytes(2))]
    for each in bad:
        await path.run([command_beats(c, 2) for c in (each, command)], [packet_beats(good)])
    await ClockCycles(dut.clk, 3)
    assert counts(dut) == {"drop_bad_response": len(bad)}


def test_mapper(tmp_path):
    run_bench(Mapper(MapperConfig(peers=PEERS)), __name__, tmp_path)
