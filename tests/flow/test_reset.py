"""A register without a reset must not have bits that only its initial value sets."""

import pytest
from amaranth.hdl import Fragment, Module, Signal
from amaranth.hdl._xfrm import LHSMaskCollector

from podlink_flow import catalogue

from .test_gen import SETTINGS

VARIANTS = [
    *((core, SETTINGS.get(core, {})) for core in catalogue.CORES),
    ("suet_port", {"width": 64, "encapsulation": "ufh16", "retry": True, "retransmit": True}),
    ("suet_port", {"width": 64, "encapsulation": "udp", "flow_control": "pfc", "fence": True}),
    ("suet_endpoint", {"width": 64, "ack": "delivery", "retransmit": True}),
    ("sue_port", {"width": 64, "encapsulation": "ufh16", "lite": True}),
    ("esun_switch", {"width": 64, "ports": 2, "encapsulation": "udp"}),
    ("axi_bridge", {"width": 64, "memory_atomics": "axi5"}),
]


def half_assigned(fragment, path="core"):
    for domain, statements in fragment.statements.items():
        if domain != "comb":
            (collector := LHSMaskCollector()).visit_stmt(statements)
            for signal, mask in collector.masks():
                if signal.reset_less and mask != (1 << len(signal)) - 1:
                    yield f"{path}.{signal.name}"
    for inner, name, _ in fragment.subfragments:
        yield from half_assigned(inner, f"{path}.{name}")


@pytest.mark.slow
@pytest.mark.parametrize(("core", "settings"), VARIANTS, ids=str)
def test_every_bit_is_assigned(core, settings):
    assert list(half_assigned(Fragment.get(catalogue.build(core, settings), None))) == []


def test_a_bit_that_is_left_out_is_found():
    m, word = Module(), Signal(4, name="word", reset_less=True)
    m.d.sync += word[:3].eq(5)
    assert list(half_assigned(Fragment.get(m, None))) == ["core.word"]
