"""The algebra behind the CRC generator: what it works out before there is any hardware.

A CRC register is a polynomial over GF(2), taken modulo the generator. Shifting in a zero bit
multiplies it by x, so every step of a CRC, forwards or backwards, is a fixed matrix.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from amaranth.hdl import Cat, Const, Module, Signal, Value

Algorithm: TypeAlias = Any
"""An ``amaranth.lib.crc.Algorithm``, for annotations. The checker has no stubs for it."""


def times_x(algorithm: Algorithm, register: int, power: int) -> int:
    """``register`` after ``power`` zero bits. A negative power takes zero bits back out."""
    modulus = algorithm.polynomial | 1 << algorithm.crc_width
    for _ in range(power):
        register <<= 1
        register ^= modulus * (register >> algorithm.crc_width)
    for _ in range(-power):
        register = (register ^ modulus * (register & 1)) >> 1
    return register


def shift_matrix(algorithm: Algorithm, size: int) -> list[int]:
    """The columns of the matrix that feeds the register ``size`` zero bytes, or takes them back."""
    return _doublings(algorithm, times_x(algorithm, 1, 8 * size), algorithm.crc_width)


def data_matrix(algorithm: Algorithm, size: int) -> list[int]:
    """What each bit of ``size`` bytes, with byte 0 lowest, adds to the register."""
    by_arrival = _doublings(algorithm, algorithm.polynomial, 8 * size)[::-1]
    return [by_arrival[bit if algorithm.reflect_input else bit ^ 7] for bit in range(8 * size)]


def extend(algorithm: Algorithm, crc: int, message: bytes) -> int:
    """The CRC of whatever has the CRC ``crc``, followed by ``message``."""
    register = _reflect(algorithm, crc ^ algorithm.xor_output)
    register = times_x(algorithm, register, 8 * len(message))
    bits = int.from_bytes(message, "little")
    for index, column in enumerate(data_matrix(algorithm, len(message))):
        register ^= column * (bits >> index & 1)
    return _reflect(algorithm, register) ^ algorithm.xor_output


def multiply(m: Module, columns: Sequence[int], vector: Value, height: int) -> Signal:
    """A constant matrix times ``vector``, as one masked XOR-reduce per bit of the result."""
    # Where Yosys sees a constant beside the AND, it writes Verilog that picks single bits, which
    # Verilator is many times slower to compile and to run. So the masks come from a module of their
    # own, through an inverter, without which Amaranth would move them back here.
    m.submodules += (matrix := Module())
    masks = [Signal(len(vector), name=f"row_{bit}") for bit in range(height)]
    for bit, mask in enumerate(masks):
        row = sum((column >> bit & 1) << index for index, column in enumerate(columns))
        matrix.d.comb += mask.eq(~Const(~row, len(vector)))
    operand = Signal(len(vector))
    product = Signal(height)
    m.d.comb += [operand.eq(vector), product.eq(Cat((operand & mask).xor() for mask in masks))]
    return product


def with_suffix(m: Module, algorithm: Algorithm, crc: Value, suffix: Value) -> Value:
    """:func:`extend` in hardware, for a ``suffix`` that is as long as the CRC, byte 0 lowest."""
    shift = _word_matrix(algorithm, 1)
    return multiply(m, shift, crc ^ suffix, len(crc)) ^ extend(algorithm, 0, bytes(len(crc) // 8))


def suffix_between(m: Module, algorithm: Algorithm, with_zeros: Value, crc: Value) -> Value:
    """The one suffix that gives a message the ``crc``, if one of zeros gives it ``with_zeros``."""
    return multiply(m, _word_matrix(algorithm, -1), with_zeros ^ crc, len(crc))


def _word_matrix(algorithm: Algorithm, words: int) -> list[int]:
    """:func:`shift_matrix` for whole CRCs, in the bit order of the result and not the register."""
    if not (algorithm.reflect_input and algorithm.reflect_output):
        raise ValueError("a suffix needs a reflected CRC, whose bits lie as a message's do")
    columns = shift_matrix(algorithm, words * algorithm.crc_width // 8)
    return [_reflect(algorithm, column) for column in reversed(columns)]


def _doublings(algorithm: Algorithm, first: int, count: int) -> list[int]:
    values = [first]
    while len(values) < count:
        values.append(times_x(algorithm, values[-1], 1))
    return values[:count]


def _reflect(algorithm: Algorithm, value: int) -> int:
    if not algorithm.reflect_output:
        return value
    return int(f"{value:0{algorithm.crc_width}b}"[::-1], 2)
