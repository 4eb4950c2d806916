"""The Python codec of the transaction layer, and the dump that is built on it."""

import random
from dataclasses import fields, replace

import pytest

from podlink_sim.codecs import FormatError
from podlink_sim.codecs.ualink_dl_packing import TlFlit
from podlink_sim.codecs.ualink_tl import NOP, RELEASED, Parcel, TlDecoder, TlEncoder
from podlink_sim.codecs.ualink_tl_compression import (
    AddressCache,
    compress_response,
    expand_response,
)
from podlink_sim.codecs.ualink_tl_fields import (
    READ,
    REQUEST_FIELDS,
    RESPONSE_FIELDS,
    SHORT_COMMANDS,
    WRITE,
    Flow,
    FullRequest,
    ShortRequest,
    decode_control,
    encode_control,
)
from podlink_sim.ualink_dump import dump_lines

from . import worked
from .fault_bench import ILLEGAL
from .traffic import random_request, random_response, request

FORMS = (Flow, *REQUEST_FIELDS, *RESPONSE_FIELDS)


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)


def decoded(flits):
    decoder = TlDecoder()
    for flit in flits:
        decoder.feed(flit)
    return list(decoder.parcels)


def random_control():
    parcels, sector = {}, 0
    while sector < 8:
        form = random.choice([form for form in FORMS if sector % form.SECTORS == 0])
        field = form.decode(random.getrandbits(128))
        if form is ShortRequest:
            field = replace(field, code=random.choice(list(SHORT_COMMANDS)))
        if random.random() < 0.6:
            beats = [random.choice((None, random.randbytes(64))) for _ in range(field.beats)]
            enables = random.getrandbits(256) if field.has_enables else None
            parcels[sector] = Parcel(field, tuple(beats), enables)
        sector += form.SECTORS
    return parcels


@pytest.mark.parametrize("form", FORMS)
def test_members_tile_their_field(form):
    bits = []
    for member in fields(form):
        high, low = member.metadata["bits"]
        bits += range(low, high + 1)
    assert sorted(bits) == list(range({2: 16, 4: 1, 5: 1}.get(form.TYPE, 0), 32 * form.SECTORS - 4))


def test_the_worked_release():
    pool, channel = (parcel.field for parcel in decoded(worked.RELEASE))
    assert pool.grants() == {(name, None): 31 if "data" in name else 7 for name in Flow.CLASSES}
    assert channel.grants() == {(name, 2): 4 if "data" in name else 1 for name in Flow.CLASSES}
    assert [
        TlEncoder().flit({0: Parcel(pool), 1: Parcel(channel)}, upper=RELEASED)
    ] == worked.RELEASE


def test_the_worked_requests():
    write, read = (replace(parcel.field, pool=1) for parcel in worked.REQUESTS)
    cache, encoder = AddressCache(), TlEncoder()
    assert cache.compress(read) is None
    loading = replace(write, load=1, way=2)
    assert cache.expand(loading) == write
    parcels = {
        0: replace(worked.REQUESTS[0], field=loading),
        4: Parcel(cache.compress(read)),
        7: Parcel(Flow(request_commands=2, request_data=8)),
    }
    assert [encoder.flit(parcels), encoder.flit(), encoder.flit()] == worked.REQUEST_FLITS
    assert decoded(worked.REQUEST_FLITS) == list(parcels.values())


def test_the_worked_responses():
    parcels, encoder = {}, TlEncoder()
    for sector, parcel in enumerate(worked.RESPONSES):
        field = replace(parcel.field, pool=1)
        parcels[sector] = replace(parcel, field=compress_response(field) or field)
    credits = Parcel(Flow(request_commands=3, request_data=3))
    flits = [encoder.flit(parcels), encoder.flit(), encoder.flit({0: credits})]
    assert flits == worked.RESPONSE_FLITS
    assert decoded(flits) == [*parcels.values(), credits]


def test_any_stream_comes_back_whatever_messages_are_inserted():
    encoder, flits, sent = TlEncoder(), [], []
    while len(flits) < 3000 or encoder.owed:
        lower, upper = (random.choice((None, None, None, NOP, RELEASED)) for _ in range(2))
        parcels = {}
        if encoder.takes_control and lower is None and len(flits) < 3000:
            parcels, upper = random_control(), None if encoder.owed else upper
        flits.append(encoder.flit(parcels, lower=lower, upper=upper))
        sent += parcels.values()
    assert decoded(flits) == sent
    assert {type(parcel.field) for parcel in sent} == set(FORMS)


def test_compression_loses_nothing_but_the_source_of_a_response():
    cache, compressed = AddressCache("src"), 0
    for _ in range(2000):
        field = random_request().field
        cache.expand(replace(field, load=1, way=random.randrange(4)))
        if short := cache.compress(field):
            assert cache.expand(decode_control(encode_control({6: short}))[6]) == field
            compressed += 1
        field = random_response().field
        short = compress_response(field)
        assert (short is None) == (field.status != 0)
        assert not short or expand_response(short) == replace(field, src=0)
    assert 1000 < compressed < 1700


@pytest.mark.parametrize(
    "members",
    [{"attr": 1}, {"metadata": 4}, {"length": 30}, {"address": 4}, {"address": 192}, {"dst": 1}],
)
def test_what_cannot_be_compressed(members):
    cache = AddressCache()
    cache.expand(FullRequest(load=1))
    for command in (READ, WRITE):
        assert cache.compress(request(command, 2).field)
        assert cache.compress(request(command, 2, **members).field) is None


@pytest.mark.parametrize("case", ILLEGAL)
def test_what_the_core_calls_a_bad_format_is_one(case):
    counter, flits = ILLEGAL[case]
    if counter in ("bad_field", "bad_message", "bad_half"):
        with pytest.raises(FormatError):
            decoded(flits)
    else:
        assert decoded(flits)


@pytest.mark.parametrize(
    ("parcels", "cause"),
    [
        ({0: Parcel(FullRequest(tag=2048))}, "tag in FullRequest must be from 0 to 2047"),
        ({2: Parcel(FullRequest())}, "cannot start in sector 2"),
        ({0: Parcel(FullRequest()), 3: Parcel(Flow())}, "cannot start in sector 3"),
        ({0: Parcel(FullRequest(command=WRITE))}, "needs 1 beats"),
        ({0: Parcel(FullRequest(command=WRITE), (b"short",), 0)}, "64 bytes, not 5"),
    ],
)
def test_the_encoder_refuses(parcels, cause):
    with pytest.raises(FormatError, match=cause):
        TlEncoder().flit(parcels)


def dump(flits):
    rows = [(n, flit and flit.data, flit.message if flit else 0) for n, flit in enumerate(flits)]
    return [line.strip() for line in dump_lines(rows)]


def test_the_dump_of_the_worked_examples():
    lines = dump(worked.RELEASE + worked.REQUEST_FLITS + worked.RESPONSE_FLITS)
    assert len(lines) == 19
    assert lines[2:7] == [
        "U  message: credits released",
        "1 L  [0] Write 5>42 tag=0x155 8 bytes at 0x123456789abbc load way=2 vc=1 pool",
        "[4] Read 5>42 tag=0x156 128 bytes at 0x123456789ac00 attr=0xff compressed way=2 vc=1 pool",
        "[7] credits: 2 request commands, 8 request data",
        "U  request 0x155 +0   " + "00" * 32,
    ]
    assert lines[13] == "[2] write response 42>5 tag=0x157 status=3 vc=1 pool"
    assert lines[-1] == "U  response 0x156 +96  poisoned"


def test_the_dump_survives_any_flits_and_starts_anew_after_a_link_down():
    for _ in range(200):
        encoder = TlEncoder()
        noise = [encoder.flit(random_control()), *(TlFlit.random() for _ in range(40))]
        lines = dump([*noise, None, *worked.RELEASE])
        assert sum("illegal: " in line for line in lines) == 1
        assert (lines[-4], lines[-1]) == ("41    link down", "U  message: credits released")
