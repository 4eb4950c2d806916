import random
from contextlib import suppress
from dataclasses import replace

import pytest

from podlink_sim.codecs import FormatError
from podlink_sim.codecs.ualoe import (
    decode_requests,
    decode_response,
    encode_request,
    encode_response,
)

from . import worked
from .traffic import random_upli_request, random_upli_response

ENDS = {"src": 2, "dst": 1}


@pytest.mark.parametrize(("packet", "commands"), worked.REQUESTS)
def test_a_worked_request(packet, commands):
    assert list(encode_request(packet)) == commands
    assert list(decode_requests(commands, **ENDS)) == [packet]


@pytest.mark.parametrize(("packet", "command"), worked.RESPONSES)
def test_a_worked_response(packet, command):
    assert encode_response(packet) == command
    assert decode_response(command, **ENDS) == packet


def test_every_packet_comes_back():
    random.seed(1)
    requests = [random_upli_request(**ENDS) for _ in range(500)]
    commands = [command for request in requests for command in encode_request(request)]
    assert 550 < len(commands) < 900
    assert list(decode_requests(commands, **ENDS)) == requests
    for response in (random_upli_response(**ENDS) for _ in range(100)):
        assert decode_response(encode_response(response), **ENDS) == response


def test_a_masked_request_needs_its_enables():
    enables, request = worked.REQUESTS[2][1]
    for commands in [request], [enables, request, request]:
        with pytest.raises(FormatError, match="does not follow its byte enables"):
            list(decode_requests(commands, **ENDS))


def test_damage_gives_format_errors_only():
    request, response = worked.REQUESTS[0][1][0], worked.RESPONSES[1][1]
    decoders = [(request, lambda each: list(decode_requests([each], **ENDS)))]
    for command, decode in (*decoders, (response, lambda each: decode_response(each, **ENDS))):
        for cut in replace(command, data=b"\0"), replace(command, control=command.control[:-2]):
            with pytest.raises(FormatError):
                decode(cut)
        word = int.from_bytes(command.control)
        for bit in range(8 * len(command.control)):
            with suppress(FormatError):
                decode(replace(command, control=(word ^ 1 << bit).to_bytes(len(command.control))))
