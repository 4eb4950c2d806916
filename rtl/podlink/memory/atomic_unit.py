"""The arithmetic of the transaction port's atomics."""

from collections.abc import Collection
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import mask_bytes
from .port import AtomicOp

WORD_BYTES = 8
WORD_BITS = 8 * WORD_BYTES


class AtomicUnit(wiring.Component):
    """Works out what an atomic stores. The element stays in its ``lanes`` of a 64-bit word.

    Raise ``load`` while ``operand`` is the request's first beat, and ``start`` in that cycle or a
    later one, with ``old``. From then until ``done``, hold ``operand`` at the request's last beat,
    and the other inputs still. With ``done``, store the element's lanes of ``new`` if ``store``.

    Only the logic that ``operations`` need is left after synthesis.

    Latency: 2 cycles from ``start`` to ``done``; 65 for a product, which takes a bit per cycle.
    Reset: idle.
    """

    atomic: Any
    signed: Signal
    lanes: Signal
    operand: Signal
    load: Signal
    old: Signal
    start: Signal
    done: Signal
    store: Signal
    new: Signal

    def __init__(self, operations: Collection[AtomicOp]) -> None:
        self.operations = operations
        super().__init__(
            {
                "atomic": In(AtomicOp),
                "signed": In(1),
                "lanes": In(WORD_BYTES),
                "operand": In(WORD_BITS),
                "load": In(1),
                "old": In(WORD_BITS),
                "start": In(1),
                "done": Out(1),
                "store": Out(1),
                "new": Out(WORD_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Zeros in the other lanes let one 64-bit adder and comparator serve every size and place.
        old = Signal(WORD_BITS, reset_less=True)
        first = Signal(WORD_BITS, reset_less=True)  # c if there are two operands, else x
        with m.If(self.start):
            m.d.sync += old.eq(mask_bytes(self.old, self.lanes))
        with m.If(self.load):
            m.d.sync += first.eq(mask_bytes(self.operand, self.lanes))
        self._choose(m, old, first, self._add(m, old, first))
        self._compare(m, old, first)
        return m

    def _add(self, m: Module, old: Signal, first: Signal) -> Signal:
        """The sum, the difference or the product. It also times ``done``."""
        total = Signal(WORD_BITS, reset_less=True)
        working = Signal()
        bit = Signal(range(WORD_BITS), reset_less=True)
        multiply = Signal(reset_less=True)
        subtract = Signal(reset_less=True)
        m.d.sync += [
            multiply.eq((self.atomic == AtomicOp.MUL) & (AtomicOp.MUL in self.operations)),
            subtract.eq(self.atomic == AtomicOp.SUB),
            self.done.eq(0),
        ]

        # Horner's rule, from x's top bit down. Lanes outside the element leave the total alone.
        digit = Signal(reset_less=True)  # bit `bit` of x, found a cycle ahead; 1 for a sum
        top = Mux(self.load, self.operand[-1], first[-1]) | (self.atomic != AtomicOp.MUL)
        m.d.sync += digit.eq(Mux(self.start, top, Cat(0, first).bit_select(bit, 1)))
        left = Mux(digit, old, 0)
        right = Mux(multiply, total.shift_left(1), Mux(subtract, ~first, first))
        with m.If(self.start):
            m.d.sync += [working.eq(1), bit.eq(WORD_BITS - 1), total.eq(0)]
        with m.Elif(working):
            m.d.sync += bit.eq(bit - 1)
            with m.If(~multiply | self.lanes.bit_select(bit[3:], 1)):
                m.d.sync += total.eq(left + right + subtract)
            with m.If(~multiply | (bit == 0)):
                m.d.sync += [working.eq(0), self.done.eq(1)]
        return total

    def _choose(self, m: Module, old: Signal, first: Signal, total: Signal) -> None:
        """Drives ``new``. The conditional operations offer x, and ``store`` decides."""
        x = self.operand
        old_true = Signal(reset_less=True)
        x_true = Signal(reset_less=True)
        m.d.sync += [old_true.eq(old.any()), x_true.eq(first.any())]
        lowest = self.lanes & ~(self.lanes << 1)

        def truth(value: Any) -> Any:
            return Cat(Cat(value & lowest[lane], *[0] * 7) for lane in range(WORD_BYTES))

        results = {
            (AtomicOp.ADD, AtomicOp.SUB, AtomicOp.MUL): total,
            (AtomicOp.LOGICAL_OR,): truth(old_true | x_true),
            (AtomicOp.LOGICAL_AND,): truth(old_true & x_true),
            (AtomicOp.LOGICAL_XOR,): truth(old_true ^ x_true),
            (AtomicOp.OR,): old | x,
            (AtomicOp.AND,): old & x,
            (AtomicOp.XOR,): old ^ x,
            (AtomicOp.MASKED_SWAP,): x & first | old & ~first,
        }
        self._select(m, self.new, results, x)

    def _compare(self, m: Module, old: Signal, first: Signal) -> None:
        """Drives ``store``."""
        highest = self.lanes & ~(self.lanes >> 1)
        below = Signal(reset_less=True)
        signs_differ = Signal(reset_less=True)
        equal = Signal(reset_less=True)
        m.d.sync += [
            below.eq(first < old),
            signs_differ.eq(self.signed & ((first ^ old)[7::8] & highest).any()),
            equal.eq(first == old),
        ]
        less = below ^ signs_differ
        conditions = {
            (AtomicOp.LOAD,): 0,
            (AtomicOp.CAS_EQ,): equal,
            (AtomicOp.CAS_NE,): ~equal,
            (AtomicOp.CAS_LE,): less | equal,
            (AtomicOp.CAS_LT, AtomicOp.MIN): less,
            (AtomicOp.CAS_GE, AtomicOp.MAX): ~less,
            (AtomicOp.CAS_GT,): ~less & ~equal,
        }
        self._select(m, self.store, conditions, 1)

    def _select(self, m: Module, output: Signal, choices: dict[Any, Any], otherwise: Any) -> None:
        m.d.comb += output.eq(otherwise)
        with m.Switch(self.atomic):
            for operations, value in choices.items():
                if wanted := [each for each in operations if each in self.operations]:
                    with m.Case(*wanted):
                        m.d.comb += output.eq(value)
