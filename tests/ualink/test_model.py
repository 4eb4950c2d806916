"""The link partner's model and monitor, without a simulator."""

import random
from collections import deque
from dataclasses import replace

import pytest

from podlink_sim.cocotb.ualink_dl import DlModel, TlFlit
from podlink_sim.cocotb.ualink_monitor import DlMonitor
from podlink_sim.codecs import FormatError
from podlink_sim.codecs.ualink_dl import Body, Flit, Header, Op
from podlink_sim.codecs.ualink_dl_messages import Channel, ChannelCommand, UartData

BODY = Body(bytes(628), b"\x10\0\0\0\0")


def run(ends, flit_times, loss=0.0, delay=3):
    """Joins two models, and has a monitor watch each."""
    wires, monitors = [deque(), deque()], [DlMonitor(), DlMonitor()]
    for _ in range(flit_times):
        for near, far in (0, 1), (1, 0):
            monitors[near].watch(flit := ends[near].transmit())
            monitors[far].told(flit.header)
            wires[near].append(flit.encode())
            if len(wires[near]) > delay:
                ends[far].receive(wires[near].popleft(), marked=random.random() < loss)


@pytest.mark.parametrize(
    ("loss", "interleave", "buffer"), [(0, 1, 255), (0.03, 4, 20), (0.1, 2, 5)]
)
def test_two_models_deliver_everything_once(loss, interleave, buffer):
    random.seed(1)
    ends = [DlModel(interleave=interleave, replay_flits=buffer, replay_limit=20) for _ in range(2)]
    flits = [[TlFlit.random() for _ in range(1500 if loss else 5500)] for _ in ends]
    for end, own in zip(ends, flits, strict=True):
        end.to_send += own
        end.management.uart.to_send += range(300)
    run(ends, 1200, loss)
    assert [end.received for end in ends] == flits[::-1]
    assert all(end.management.uart.received == list(range(300)) for end in ends)
    assert all(not end.complaints and bool(end.sender.replays) == bool(loss) for end in ends)


@pytest.mark.parametrize("answer", [ChannelCommand.PENDING, ChannelCommand.NACK])
def test_a_channel_that_is_not_granted_stays_offline(answer):
    asker, other = DlModel(channels=[0]), DlModel(channels=[])
    other.management.channels.answer = answer
    asker.to_send.append(TlFlit(bytes(64)))
    run([asker, other], 40)
    assert (other.received, asker.complaints, other.complaints) == ([], [], [])
    assert [message.command for message in asker.management.heard] == [answer]


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        (lambda end: end.management.channels.online.update({0: True}), "TL flit came while"),
        (lambda end: end.management.send(UartData(words=(1,))), "channel was offline"),
        (lambda end: end.management.send(Channel(command=6)), "answers nothing"),
        (lambda end: end.management.words.append(0x3C), "no message begins"),
        (lambda end: setattr(end.packer, "carry", b"junk"), "does not hold zeros"),
    ],
)
def test_the_model_complains(misdeed, complaint):
    culprit, other = DlModel(channels=[]), DlModel(channels=[])
    culprit.to_send.append(TlFlit(bytes(64)))
    misdeed(culprit)
    run([culprit, other], 30)
    assert len(other.complaints) == 1
    assert complaint in other.complaints[0]


def flit(op, seq, body=None):
    return Flit(Header(op=op, payload=body is not None, seq=seq, ack=511), body or Body())


NOPS = [flit(Op.EXPLICIT, 511)] * 10
TWO = [*NOPS, flit(Op.EXPLICIT, 1, BODY), flit(Op.ACK, 2, BODY)]


@pytest.mark.parametrize(
    ("flits", "rule"),
    [
        ([*NOPS[1:], TWO[-2]], "before 10 NOPs"),
        ([flit(Op.ACK, 7)] * 7, "none of the last 7"),
        ([replace(NOPS[0], body=BODY)], "not zeros"),
        ([*TWO, flit(Op.ACK, 4, BODY)], "should be 3"),
        ([*TWO, flit(Op.EXPLICIT, 3)], "should be 2"),
        ([*TWO, flit(Op.REPLAYED, 2, BODY)], "nobody asked"),
        ([*TWO, flit(Op.REPLAYED, 1, Body())], "another body"),
        ([*TWO, flit(Op.REPLAYED, 1, BODY), flit(Op.ACK, 2)], "ends before 2"),
        ([*NOPS, *(flit(Op.EXPLICIT, seq, BODY) for seq in range(1, 257))], "over 255"),
    ],
)
def test_the_monitor_names_the_rule(flits, rule):
    monitor = DlMonitor()
    monitor.told(Header(op=Op.REQUEST, payload=False, seq=7, ack=1))
    for good in flits[:-1]:
        monitor.watch(good)
    with pytest.raises(FormatError, match=rule):
        monitor.watch(flits[-1])
