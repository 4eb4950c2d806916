"""AXI4 a beat at a time, for the bursts and the timing that cocotbext-axi does not make."""

import logging
import random
from collections import deque

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import RisingEdge

FIXED, INCR, WRAP = range(3)
OKAY, SLVERR, DECERR = 0, 2, 3
COMMAND = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot")
FIELDS = {
    "aw": (*COMMAND, "atop"),
    "w": ("data", "strb", "last"),
    "b": ("id", "resp"),
    "ar": COMMAND,
    "r": ("id", "data", "resp", "last"),
}


class Channel:
    def __init__(self, dut, port, name, stall):
        self.name, self.stall, self.edge = f"{port}_{name}", stall, RisingEdge(dut.clk)
        self.valid, self.ready = (getattr(dut, self.name + pin) for pin in ("valid", "ready"))
        present = (field for field in FIELDS[name] if hasattr(dut, self.name + field))
        self.pins = {field: getattr(dut, self.name + field) for field in present}
        self.count = 0
        cocotb.start_soon(self.run())


class Source(Channel):
    def __init__(self, *arguments):
        self.waiting = deque()
        super().__init__(*arguments)

    def send(self, **beat):
        self.waiting.append(beat)

    async def run(self):
        while True:
            offers = bool(self.waiting) and random.random() >= self.stall
            self.valid.value = offers
            for name, pin in self.pins.items():
                pin.value = self.waiting[0].get(name, 0) if offers else random.getrandbits(len(pin))
            await self.edge
            while offers and not (self.valid.value and self.ready.value):
                await self.edge
            if offers:
                self.waiting.popleft()
                self.count += 1


class Sink(Channel):
    """Also checks that an offer stands until it is taken."""

    def __init__(self, *arguments):
        self.beats = Queue()
        super().__init__(*arguments)

    async def run(self):
        offered = None
        while True:
            self.ready.value = random.random() >= self.stall
            await self.edge
            beat = None
            if self.valid.value:
                beat = {name: int(pin.value) for name, pin in self.pins.items()}
            assert offered in (None, beat), f"{self.name} changed before it was taken"
            offered = None if self.ready.value else beat
            if beat and self.ready.value:
                self.beats.put_nowait(beat)
                self.count += 1


def beat_bytes(addr, beats, size, burst):
    """The addresses of the bytes of each beat, by the formulas of the AXI specification."""
    unit, found = 1 << size, []
    lowest = addr // (unit * beats) * (unit * beats)
    for _ in range(beats):
        aligned = addr // unit * unit
        found.append(range(addr, aligned + unit))
        if burst != FIXED:
            addr = aligned + unit
        if burst == WRAP and addr == lowest + unit * beats:
            addr = lowest
    return found


class RawManager:
    """Drives ``s_axi`` with exactly the bursts that it is given."""

    def __init__(self, dut, stall=0.0, port="s_axi"):
        self.aw, self.w, self.ar = (Source(dut, port, name, stall) for name in ("aw", "w", "ar"))
        self.b, self.r = (Sink(dut, port, name, stall) for name in ("b", "r"))
        self.lanes = len(self.w.pins["strb"])
        self.full = self.lanes.bit_length() - 1

    def command(self, addr, beats=1, **fields):
        return {
            "addr": addr,
            "len": beats - 1,
            "size": self.full,
            "burst": INCR,
            "cache": 3,
        } | fields

    def send_data(self, words):
        """Each word maps addresses to bytes. The lanes without a strobe hold noise."""
        for n, word in enumerate(words):
            lanes = bytearray(random.randbytes(self.lanes))
            for address, byte in word.items():
                lanes[address % self.lanes] = byte
            strobes = sum(1 << address % self.lanes for address in word)
            last = n == len(words) - 1
            self.w.send(data=int.from_bytes(lanes, "little"), strb=strobes, last=last)

    def write(self, addr, words, **fields):
        self.aw.send(**self.command(addr, len(words), **fields))
        self.send_data(words)

    def read(self, addr, beats=1, **fields):
        self.ar.send(**self.command(addr, beats, **fields))

    async def written(self):
        beat = await self.b.beats.get()
        return beat["id"], beat["resp"]

    async def burst_read(self):
        beats = [await self.r.beats.get()]
        while not beats[-1]["last"]:
            beats.append(await self.r.beats.get())
        return beats

    def bytes_of(self, beat, addresses):
        lanes = beat["data"].to_bytes(self.lanes, "little")
        return bytes(lanes[address % self.lanes] for address in addresses)


def stall_all(model, share):
    """Makes a cocotbext-axi model stall at random on all five channels, and keeps it quiet."""

    def pauses():
        while True:
            yield random.random() < share

    for half, names in ((model.write_if, ("aw", "w", "b")), (model.read_if, ("ar", "r"))):
        half.log.setLevel(logging.ERROR)
        for name in names * (share > 0):
            getattr(half, f"{name}_channel").set_pause_generator(pauses())
    return model


def set_row(dut, table, row, **fields):
    for name, value in fields.items():
        getattr(dut, f"{table}_{row}_{name}").value = value


def clear_tables(dut):
    for name in dir(dut):
        if name.startswith(("windows_", "rules_")):
            getattr(dut, name).value = 0
