"""The reference memory, against worked values."""

import pytest

from podlink.memory.port import AtomicOp
from podlink_sim.memory import Atomic, Memory, atomic_result, strobe_runs


def test_codes_are_those_of_the_port():
    assert {op.name: op.value for op in Atomic} == {op.name: op.value for op in AtomicOp}


@pytest.mark.parametrize(
    ("op", "old", "x", "c", "unsigned", "signed"),
    [
        ("MIN", 0xFE, 3, 0, 3, 0xFE),
        ("MAX", 0xFE, 3, 0, 0xFE, 3),
        ("ADD", 0xFE, 3, 0, 1, 1),
        ("SUB", 2, 3, 0, 0xFF, 0xFF),
        ("MUL", 0xFE, 3, 0, 0xFA, 0xFA),
        ("LOGICAL_OR", 0, 6, 0, 1, 1),
        ("LOGICAL_AND", 1, 6, 0, 1, 1),
        ("LOGICAL_XOR", 1, 6, 0, 0, 0),
        ("OR", 0x83, 6, 0, 0x87, 0x87),
        ("AND", 0x83, 6, 0, 2, 2),
        ("XOR", 0x83, 6, 0, 0x85, 0x85),
        ("LOAD", 9, 6, 0, 9, 9),
        ("SWAP", 9, 6, 0, 6, 6),
        ("CAS_EQ", 9, 6, 9, 6, 6),
        ("CAS_NE", 9, 6, 9, 9, 9),
        ("CAS_LE", 9, 6, 9, 6, 6),
        ("CAS_LT", 9, 6, 0xFF, 9, 6),
        ("CAS_GE", 9, 6, 9, 6, 6),
        ("CAS_GT", 9, 6, 0xFF, 6, 9),
        ("MASKED_SWAP", 0xAB, 0xCD, 0xF0, 0xCB, 0xCB),
    ],
)
def test_atomic(op, old, x, c, unsigned, signed):
    operands = Atomic[op], bytes([old]), bytes([x]), bytes([c])
    assert atomic_result(*operands) == bytes([unsigned])
    assert atomic_result(*operands, signed=True) == bytes([signed])


def test_atomic_is_little_endian_and_returns_the_old_value():
    memory = Memory()
    memory.write(8, b"\xff\x00\x07")
    assert memory.atomic(Atomic.ADD, 8, b"\x01\x00") == b"\xff\x00"
    assert memory.read(7, 4) == b"\x00\x00\x01\x07"


def test_strobes_keep_the_background():
    memory = Memory(lambda address: bytes(range(256)))
    memory.write(0x1FC, b"abcd", strobe=0b11101)
    assert memory.read(0x1FB, 5) == b"\xfba\xfdcd"
    assert list(memory.blocks) == [0x100]
    assert list(strobe_runs(0b1110_0101)) == [(0, 1), (2, 1), (5, 3)]


def test_refuses_what_the_port_forbids():
    with pytest.raises(ValueError, match="one 256-byte block"):
        Memory().read(255, 2)
    with pytest.raises(ValueError, match="aligned"):
        Memory().atomic(Atomic.ADD, 2, bytes(4))
