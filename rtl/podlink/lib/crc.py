"""The pipelined CRC generator, and the ``crc32`` core."""

from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ETHERNET  # pyright: ignore[reportMissingImports]
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from .bits import index_bits, mask_bytes
from .config import check_range
from .crc_math import Algorithm, data_matrix, multiply, shift_matrix, times_x
from .stream import SkidBuffer, Stream, first_beat, forward, packets

MAX_WIDTH = 1024
_SLICE_BITS = 32  # a row has about 16 ones in a slice, which is two levels of 4-input LUTs
_FRONT_CUTS = 3  # after the mask, the slices and their sum


def full_latency(width: int, *, unwind: bool = True) -> int:
    """The ``latency`` at which a :class:`Crc` has a register after every step."""
    return _FRONT_CUTS + 1 + (ceil_log2(width // 8) if unwind else 0)


def _check_width(width: int) -> None:
    if type(width) is not int or width % 8 or not 8 <= width <= MAX_WIDTH:
        raise ValueError(f"width must be a multiple of 8 from 8 to {MAX_WIDTH}, not {width!r}")


class _Pipeline:
    """Named values that pass from register to register together, while ``enable`` is high."""

    def __init__(self, m: Module, enable: Value, valid: Value, **values: Any) -> None:
        self.m, self.enable, self.valid = m, enable, valid
        self.values: dict[str, Any] = values
        self.stages = 0

    def cut(self) -> None:
        """Puts a register behind every value."""
        self.stages += 1
        valid = Signal(name=f"valid_{self.stages}")
        with self.m.If(self.enable):
            self.m.d.sync += valid.eq(self.valid)
            for name, value in self.values.items():
                register = Signal(len(value), name=f"{name}_{self.stages}", reset_less=True)
                self.m.d.sync += register.eq(value)
                self.values[name] = register
        self.valid = valid


class Crc(wiring.Component):
    """For each beat of ``i``, gives on ``o`` the CRC of its packet through that beat.

    A partial last beat is filled with zeros, and ``spare`` says how many bytes that took. They are
    then taken back out of the CRC, unless ``unwind`` is false. ``prefix`` holds ``prefix_bytes``
    that enter the CRC ahead of a first beat. ``carry`` has any shape, and rides beside its beat.
    If every packet's length is a multiple of ``granule``, a power of two, that saves logic.

    Latency: ``latency`` cycles, from 1 to :func:`full_latency`. Throughput: 1 beat per cycle.
    ``o.ready`` passes through to ``i.ready``. Reset: beats under way are lost.
    """

    i: Stream
    o: Stream

    def __init__(
        self,
        algorithm: Algorithm,
        width: int,
        *,
        latency: int,
        unwind: bool = True,
        prefix_bytes: int = 0,
        carry: Any = 1,
        granule: int = 1,
    ) -> None:
        _check_width(width)
        if not algorithm.polynomial & 1:
            raise ValueError(f"polynomial must be odd, not {algorithm.polynomial:#x}")
        self.algorithm, self.lanes, self.prefix_bytes = algorithm, width // 8, prefix_bytes
        self.latency, self.granule = latency, granule
        check_range(self, "latency", 1, full_latency(width, unwind=unwind))

        # Share out the registers, apart from the accumulator, between its two sides.
        self._unwind_steps = ceil_log2(self.lanes) if unwind else 0
        self._back_cuts = min(self._unwind_steps, max(latency // 2, latency - 1 - _FRONT_CUTS))
        self._front_cuts = latency - 1 - self._back_cuts

        prefix = {"prefix": 8 * prefix_bytes} if prefix_bytes else {}
        beat = {"data": width, "keep": self.lanes, "last": 1, "carry": carry, **prefix}
        result = {"crc": algorithm.crc_width, "spare": index_bits(self.lanes), "last": 1}
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(beat))),
                "o": Out(stream.Signature(data.StructLayout(result | {"carry": carry}))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = self.i.p
        first = first_beat(m, self.i)
        prefix = Mux(first, beat.prefix, 0) if self.prefix_bytes else Cat()
        pipe = _Pipeline(
            m,
            self.i.ready,
            self.i.valid,
            message=Cat(prefix, mask_bytes(beat.data, beat.keep)),
            top_lane=beat.keep & ~Cat(beat.keep[1:], 0),
            first=first,
            last=beat.last,
            carry=Value.cast(beat.carry),
        )
        if self._front_cuts >= 1:
            pipe.cut()
        self._count_spare(m, pipe)
        self._fold(m, pipe)
        self._accumulate(m, pipe)
        self._unwind(m, pipe)

        register = pipe.values["register"]
        crc = register[::-1] if self.algorithm.reflect_output else register
        m.d.comb += [
            self.i.ready.eq(self.o.ready | ~self.o.valid),
            self.o.valid.eq(pipe.valid),
            self.o.p.crc.eq(crc ^ self.algorithm.xor_output),
            *(self.o.p[name].eq(pipe.values[name]) for name in ("spare", "last", "carry")),
        ]
        return m

    def _count_spare(self, m: Module, pipe: _Pipeline) -> None:
        spare_lanes = [spare & -self.granule for spare in reversed(range(self.lanes))]
        pipe.values["spare"] = multiply(
            m, spare_lanes, pipe.values.pop("top_lane"), index_bits(self.lanes)
        )

    def _fold(self, m: Module, pipe: _Pipeline) -> None:
        """Works out what the beat adds to the register, which does not depend on earlier beats."""
        bits = self.algorithm.crc_width
        columns = data_matrix(self.algorithm, self.prefix_bytes + self.lanes)
        message = pipe.values.pop("message")
        if self._front_cuts == _FRONT_CUTS:
            slices = [slice(at, at + _SLICE_BITS) for at in range(0, len(columns), _SLICE_BITS)]
            pipe.values["slices"] = Cat(multiply(m, columns[s], message[s], bits) for s in slices)
            pipe.cut()
            terms = pipe.values.pop("slices")
            pipe.values["term"] = reduce(
                xor, (terms.word_select(index, bits) for index in range(len(slices)))
            )
        else:
            pipe.values["term"] = multiply(m, columns, message, bits)
        if self._front_cuts >= 2:
            pipe.cut()

    def _accumulate(self, m: Module, pipe: _Pipeline) -> None:
        """The only loop: moves the register on by one beat."""
        algorithm, bits = self.algorithm, self.algorithm.crc_width
        register = Signal(bits, reset_less=True)
        preset = times_x(algorithm, algorithm.initial_crc, 8 * (self.prefix_bytes + self.lanes))
        shifted = multiply(m, shift_matrix(algorithm, self.lanes), register, bits)
        start = Mux(pipe.values.pop("first"), Const(preset, bits), shifted)
        term = pipe.values.pop("term")
        with m.If(pipe.enable & pipe.valid):
            m.d.sync += register.eq(start ^ term)
        pipe.cut()
        pipe.values["register"] = register

    def _unwind(self, m: Module, pipe: _Pipeline) -> None:
        """Takes the zero fill back out: step n removes 2**n bytes, or none."""
        bits, steps, cuts = self.algorithm.crc_width, self._unwind_steps, self._back_cuts
        # Space the registers evenly, counting the user's logic as one more step.
        cut_after = {(n + 1) * (steps + 1) // (cuts + 1) - 1 for n in range(cuts)}
        for step in range(steps):
            register = pipe.values["register"]
            shorter = multiply(m, shift_matrix(self.algorithm, -(1 << step)), register, bits)
            pipe.values["register"] = unwound = Signal(bits, name=f"unwound_{step}")
            m.d.comb += unwound.eq(Mux(pipe.values["spare"][step], shorter, register))
            if step in cut_after:
                pipe.cut()


@dataclass(frozen=True, kw_only=True)
class Crc32Config:
    width: int = 512  # bits per beat: a multiple of 8, from 8 to 1,024

    def __post_init__(self) -> None:
        _check_width(self.width)

    @property
    def latency(self) -> int:
        """Cycles from a last beat to its CRC."""
        return full_latency(self.width) + 1


class Crc32(wiring.Component):
    """Gives on ``o`` Ethernet's CRC-32 of each packet on ``i``, with the packet's ``bad`` mark.

    Latency: ``config.latency`` cycles from the last beat; 11 at 512 bits.
    Throughput: 1 beat per cycle, with no gap between packets. Reset: packets under way are lost.
    No output depends combinationally on an input.
    """

    i: Stream
    o: Stream

    def __init__(self, config: Crc32Config) -> None:
        self.config = config
        self._result = data.StructLayout({"data": 32, "bad": 1})
        super().__init__({"i": In(packets(config.width)), "o": Out(stream.Signature(self._result))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width = self.config.width
        m.submodules.crc = crc = Crc(CRC32_ETHERNET, width, latency=full_latency(width))
        m.submodules.skid = skid = SkidBuffer(self._result)
        m.d.comb += [
            crc.i.valid.eq(self.i.valid),
            *(crc.i.p[name].eq(self.i.p[name]) for name in ("data", "keep", "last")),
            crc.i.p.carry.eq(self.i.p.bad),
            self.i.ready.eq(crc.i.ready),
            skid.i.valid.eq(crc.o.valid & crc.o.p.last),
            skid.i.p.data.eq(crc.o.p.crc),
            skid.i.p.bad.eq(crc.o.p.carry),
            crc.o.ready.eq(skid.i.ready),
        ]
        forward(m, skid.o, self.o)
        return m
