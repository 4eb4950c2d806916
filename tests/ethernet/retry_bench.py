"""What the benches of link-level retry add to those of the link."""

import random

from amaranth.hdl import Module, ResetInserter
from amaranth.lib import wiring
from cocotb.triggers import ClockCycles

from podlink.ethernet import EthernetLink
from podlink_sim.codecs.credits import CfUpdate
from podlink_sim.codecs.retry import RetryKind, RetryMessage, decode_preamble, encode_preamble

from .bench import Wire, connect, delivered, frame, until

REPLAY_CYCLES = 400
LIMITS = {"replay_cycles": REPLAY_CYCLES, "replays": 3, "data_age_cycles": 0, "pcs_lost_cycles": 0}


class RestartablePair(wiring.Component):
    """Two unconnected links, as ``LinkPair``. ``a_restart`` and ``b_restart`` reset one each."""

    def __init__(self, a, b):
        self.links = {"a": EthernetLink(a), "b": EthernetLink(b)}
        members = {name: wiring.Out(link.signature) for name, link in self.links.items()}
        super().__init__(members | {f"{name}_restart": wiring.In(1) for name in self.links})

    def elaborate(self, platform):
        m = Module()
        for name, link in self.links.items():
            m.submodules[name] = ResetInserter(getattr(self, f"{name}_restart"))(link)
            wiring.connect(m, link, wiring.flipped(getattr(self, name)))
        return m


def preamble(number):
    """The value on a ``preamble`` port."""
    return int.from_bytes(encode_preamble(number)[1:4], "little")


class NumberedWire(Wire):
    """Carries preambles too, and fails a replay that differs from what it repeats.

    ``number`` is that of the latest frame, for ``fault()``, and ``numbers`` lists them all.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.number, self.numbers, self.contents = None, [], {}

    def messages(self, kind):
        """The time and the message of each ordered set of that kind."""
        return [(at, RetryMessage.decode(data)) for at, data in self.sets if data[1] == kind]

    def cf_updates(self):
        return [CfUpdate.decode(data) for _, data in self.sets if data[1] not in set(RetryKind)]

    def say(self, kind, sequence, data=0):
        self.inject_set(RetryMessage(kind, sequence, data).encode())

    def lose(self, *kinds):
        self.loses_set = lambda: self.sets[-1][1][1] in kinds

    def hit(self, fates):
        """``fates`` has, for some numbers, the fate of each of their first few transmissions."""
        left = {number: list(each) for number, each in fates.items()}
        self.fault = lambda: left[self.number].pop(0) if left.get(self.number) else None

    def _sideband(self):
        if self.partial:
            return {"preamble": random.getrandbits(24)}
        value = self.near["m_phy_preamble"]
        self.number = decode_preamble(b"\xfb" + value.to_bytes(3, "little") + b"\x55\x55\x55\xd5")
        self.numbers.append(self.number)
        return {"preamble": value}

    def _take_beat(self, now):
        super()._take_beat(now)
        if not self.partial and self.number is not None:
            data = self.carried[-1].data
            assert self.contents.setdefault(self.number, data) == data, "a replay differs"


def set_limits(end, **limits):
    end.pins.drive(**{f"retry_limits_{name}": value for name, value in limits.items()})


async def join(dut, **options):
    """As ``connect``, and then waits until the CC_Updates that follow the INITs are settled."""
    for name in "ab":
        getattr(dut, f"{name}_restart").value = 0
        for field, value in LIMITS.items():
            getattr(dut, f"{name}_retry_limits_{field}").value = value
    ends = await connect(dut, wire=NumberedWire, **options)
    if options.get("wait", True):
        await quiet(dut, *ends)
    return ends


async def quiet(dut, *ends):
    """Waits for two spacings of ACKs and a round trip."""
    config = ends[0].config
    await ClockCycles(dut.clk, 2 * config.beats(config.ack_spacing_bytes) + 60)


async def restart_one(dut, end):
    """Resets one link and its sink. Its PHY ends the frames that were under way, as it must."""
    end.wire.paused = True
    await ClockCycles(dut.clk, 2)  # the wire takes no beat from here on
    end.pins.drive(restart=1)
    end.wire.partial = b""
    end.wire.beats_due.append((0, b"\0" * 4, True, True, {"preamble": 0}))
    await ClockCycles(dut.clk, 1)
    end.wire.contents.clear()
    end.pins.drive(restart=0)
    end.wire.paused = False
    await ClockCycles(dut.clk, 1)
    end.sink.assert_reset()


def cut(a, b, is_cut=True, *, signalled=True):
    """Breaks the cable both ways, or mends it."""
    for end in a, b:
        end.wire.fault = lambda: "lose" if is_cut else None
        end.wire.loses_set = lambda: is_cut
        end.pins.drive(phy_down=is_cut and signalled)


def offer(end, count, sizes=(60, 200), *, poison=0.0):
    for _ in range(count):
        cos = random.randrange(end.config.classes)
        end.offer(frame(random.randint(*sizes), cos), bad=random.random() < poison)


async def good_frames(end, count):
    """The next ``count`` frames that are not marked bad."""
    frames = []
    while len(frames) < count:
        frames += [packet for packet in [await end.sink.recv()] if not packet.bad]
    return frames


def drain(end):
    """The good frames that have arrived and not been taken."""
    return [packet for packet in end.sink.drain() if not packet.bad]


async def check_exactly_once(dut, near, far, first=0):
    """All that ``near`` has offered, from its frame ``first`` on, arrives once and in order."""
    await until(dut, lambda: not any(near.waiting))
    expected = [packet for packet in delivered(near.started[first:]) if not packet.bad]
    assert await good_frames(far, len(expected)) == expected
    await quiet(dut, near)
    assert drain(far) == []
