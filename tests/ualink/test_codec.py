import random
from dataclasses import fields

import pytest

from podlink_sim.codecs import FormatError
from podlink_sim.codecs import ualink_dl_messages as messages
from podlink_sim.codecs.ualink_dl import Body, Flit, Header, Op, distance, next_seq, seal
from podlink_sim.codecs.ualink_dl_packing import Packer, TlFlit, Unpacker

from . import worked_flits as worked


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)


def feeder(items):
    items = iter(items)
    return lambda: next(items, None)


def random_flit():
    op = random.choice(list(Op))
    payload = op == Op.REPLAYED or random.random() < 0.5
    number = random.choice([1, 511, random.randint(1, 511)])
    numbers = {"seq": random.randrange(8), "ack": number} if op >= Op.ACK else {"seq": number}
    body = Body(random.randbytes(628), random.randbytes(5))
    return Flit(Header(op=op, payload=payload, **numbers), body)


def test_the_worked_flits():
    packer, tl = Packer(), worked.TL
    assert packer.pack(feeder([])) is None
    full = packer.pack(feeder(tl))
    assert len(packer.carry) == 12
    sparse = packer.pack(feeder([tl[10], None, None, tl[11]]), feeder([worked.RATE_WORD]))
    flits = {
        worked.A: Flit(Header(op=Op.EXPLICIT, payload=False, seq=511)),
        worked.B: Flit(Header(op=Op.EXPLICIT, payload=True, seq=1), full),
        worked.C: Flit(Header(op=Op.EXPLICIT, payload=True, seq=2), sparse),
        worked.D: Flit(Header(op=Op.ACK, payload=False, seq=7, ack=511)),
        worked.E: Flit(Header(op=Op.REQUEST, payload=True, seq=1, ack=300), full),
    }
    for data, flit in flits.items():
        assert flit.encode() == data
        assert Flit.decode(data) == flit
    unpacker = Unpacker()
    assert list(unpacker.unpack(full)) == tl[:9]
    assert list(unpacker.unpack(sparse)) == [worked.RATE_WORD, *tl[9:]]


def test_the_crc_is_that_of_a_shift_register():
    assert seal(bytes(640))[636:] == (0x5B68EED2).to_bytes(4, "little")
    for _ in range(5):
        data, state = random.randbytes(636), 0xFFFFFFFF
        for byte in data + bytes(4):
            for bit in range(8):
                feedback = (state >> 31 ^ byte >> bit) & 1
                state = (state << 1 & 0xFFFFFFFF) ^ 0x04C11DB7 * feedback
        assert seal(data) == data + (state ^ 0xFFFFFFFF).to_bytes(4, "little")


def test_flits_come_back_whole():
    for _ in range(300):
        flit = random_flit()
        assert Flit.decode(flit.encode()) == flit


def test_every_flipped_bit_and_every_other_length_is_refused():
    number = int.from_bytes(worked.B)
    for bit in range(5120):
        with pytest.raises(FormatError, match="CRC"):
            Flit.decode((number ^ 1 << bit).to_bytes(640))
    for size in 0, 576, 639, 641:
        with pytest.raises(FormatError, match=f"640 bytes, not {size}"):
            Flit.decode((worked.B * 2)[:size])


@pytest.mark.parametrize(
    "header",
    [
        *(Header(op=op, payload=True, seq=1) for op in range(4, 8)),
        Header(op=Op.REPLAYED, payload=False, seq=1),
        Header(op=Op.EXPLICIT, payload=True, seq=0),
        Header(op=Op.ACK, payload=True, seq=1, ack=0),
        Header(op=Op.REQUEST, payload=False, seq=1, ack=0),
    ],
)
def test_a_reserved_header_is_written_but_not_read(header):
    data = Flit(header).encode()
    with pytest.raises(FormatError, match="reserved"):
        Flit.decode(data)


def test_reserved_header_bits_are_ignored():
    assert Header.decode(bytes.fromhex("ff 01 1e")) == Header(op=0, payload=True, seq=1)


def test_sequence_numbers_skip_zero():
    assert [next_seq(510, steps) for steps in (-1, 0, 1, 2)] == [509, 510, 511, 1]
    for _ in range(300):
        seq, steps = random.randint(1, 511), random.randrange(511)
        assert distance(seq, next_seq(seq, steps)) == steps


@pytest.mark.parametrize(("load", "talk"), [(1, 0), (1, 1), (0.9, 0.5), (0.5, 0.2), (0.03, 0.02)])
def test_what_is_packed_is_unpacked(load, talk):
    def source(sent, share, make):
        def take():
            if random.random() < share:
                sent.append(make())
                return sent[-1]

        return take

    flits, words, packer, unpacker = [], [], Packer(), Unpacker()
    sources = (
        source(flits, load, TlFlit.random),
        source(words, talk, lambda: random.getrandbits(32)),
    )
    bodies = [packer.pack(*sources) for _ in range(160)] + [packer.pack(feeder([]))]
    items = [item for body in bodies if body for item in unpacker.unpack(body)]
    assert [item for item in items if isinstance(item, TlFlit)] == flits
    assert [item for item in items if isinstance(item, int)] == words
    if load == 1:
        assert len(flits) == (1520 if talk else 1570)


def test_a_full_first_half_leaves_one_slot_under_either_name():
    packer, flits = Packer(), [TlFlit.random() for _ in range(50)]
    bodies = [packer.pack(TlFlit.random) for _ in range(5)]
    assert len(packer.carry) == 60
    last = packer.pack(feeder(flits[:1]), feeder([7]))
    assert last.segment_headers[0] == 0x11 | flits[0].message << 2

    def unpack(first_header):
        unpacker, body = Unpacker(), Body(last.sectors, bytes([first_header, 0, 0, 0, 0]))
        return [item for body in [*bodies, body] for item in unpacker.unpack(body)][-1]

    assert unpack(last.segment_headers[0]) == unpack(0x81 | flits[0].message << 5) == flits[0]
    with pytest.raises(FormatError, match="no room"):
        unpack(0x91)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (messages.NoOp(), [0]),
        (messages.TlRate(rate=31250), [worked.RATE_WORD]),
        (messages.TlRate(ack=1), [0x00001100]),
        (messages.DeviceId(valid=1, type=1, id=0x3FF, ack=1), [0xA3FF1140]),
        (messages.PortNumber(valid=1, port=0xFFF), [0x8FFF0180]),
        (messages.Channel(command=4, target=8), [0x00480120]),
        (messages.Channel(command=6, target=8, response=8), [0x08680120]),
        (messages.UartData(words=(0x120, 5)), [0x08000004, 0x120, 5]),
        (messages.UartCredit(count=128, stream=1), [0x08000244]),
        (messages.UartReset(all_streams=1), [0x00001184]),
        (messages.UartResetResponse(status=7), [0x0000E1C4]),
    ],
)
def test_known_messages(message, words):
    assert message.encode() == words
    assert list(map(messages.MessageReader().feed, words)) == [*[None] * (len(words) - 1), message]


def test_a_stream_of_messages_comes_back_whole():
    def random_message():
        kind = random.choice(messages.Message.__subclasses__())
        if kind is messages.UartData:
            return kind(words=tuple(random.getrandbits(32) for _ in range(random.randint(1, 32))))
        return kind(
            **{f.name: random.getrandbits(kind.FIELDS.widths[f.name]) for f in fields(kind)}
        )

    sent, reader = [random_message() for _ in range(500)], messages.MessageReader()
    read = [reader.feed(word) for message in sent for word in message.encode()]
    assert [message for message in read if message] == sent


def test_the_reader_ignores_reserved_bits_and_survives_an_unknown_message():
    reader = messages.MessageReader()
    with pytest.raises(FormatError, match="0x0000003c"):
        reader.feed(0x3C)
    assert reader.feed(0x7A12EF02) == messages.TlRate(rate=31250)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Header(op=Op.ACK, payload=True, seq=8, ack=1).encode(),
        lambda: Header(op=Op.EXPLICIT, payload=True, seq=512).encode(),
        lambda: Body(bytes(627)),
        lambda: TlFlit(bytes(63)),
        lambda: TlFlit(bytes(64), 4),
        lambda: messages.DeviceId(id=1024).encode(),
        lambda: messages.UartData(words=()).encode(),
        lambda: messages.UartData(words=(0,) * 33).encode(),
        lambda: messages.UartData(words=(1 << 32,)).encode(),
    ],
)
def test_a_value_that_does_not_fit_is_refused(make):
    with pytest.raises(FormatError):
        make()
