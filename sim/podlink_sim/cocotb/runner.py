"""Exports a core, compiles it with Verilator and runs a cocotb bench on it."""

import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from amaranth.lib import wiring
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from podlink_flow import tools
from podlink_flow.export import write_verilog

CLOCK_NS = 1
_TOP = "dut"
_PARAMETERS = "PODLINK_BENCH_PARAMETERS"

# A bench spends its time in Python, so compile the model quickly rather than well.
_BUILD_ENVIRONMENT: Mapping[str, str] = {
    "MAKEFLAGS": "OPT_FAST=-O0 OPT_GLOBAL=-O1 OBJCACHE=ccache VM_PARALLEL_BUILDS=0",
    "CCACHE_NOHASHDIR": "1",
}


def run_bench(
    component: wiring.Component,
    module: str,
    directory: Path,
    *,
    parameters: object = None,
    tests: str | None = None,
    seed: int = 1,
) -> None:
    """Runs the cocotb tests of ``module`` on ``component``, building in ``directory``.

    The bench sees the ports of the exported Verilog, and gets ``parameters`` from
    :func:`bench_parameters`. ``tests`` is a regular expression that picks tests by name.
    Raises ``AssertionError`` if a test fails or none ran.
    """
    tools.activate()
    source, waiver = write_verilog(component, _TOP, directory)
    with mock.patch.dict(os.environ, _BUILD_ENVIRONMENT):
        runner = get_runner("verilator")
        runner.build(
            sources=[source],
            hdl_toplevel=_TOP,
            build_dir=directory,
            build_args=[str(waiver), "-Wno-fatal"],
            timescale=("1ns", "1ps"),
        )
    results = runner.test(
        test_module=module,
        hdl_toplevel=_TOP,
        test_filter=tests,
        seed=seed,
        extra_env={_PARAMETERS: pickle.dumps(parameters).hex()},
    )
    ran, failed = get_results(results)
    if failed or not ran:
        raise AssertionError(f"{failed} of {ran} cocotb tests failed in {module}")


def bench_parameters() -> Any:
    """Inside a bench: the ``parameters`` that :func:`run_bench` was given."""
    return pickle.loads(bytes.fromhex(os.environ[_PARAMETERS]))


async def reset(dut: Any) -> None:
    """Holds ``rst`` for two cycles. It rises from low, since some drivers watch for the edge."""
    dut.rst.value = 0
    await ClockCycles(dut.clk, 1)
    dut.rst.value = 1
    await ClockCycles(dut.clk, 2)
    dut.rst.value = 0


async def start(dut: Any) -> None:
    """Starts the clock and resets the core."""
    Clock(dut.clk, CLOCK_NS, "ns", impl="gpi").start()
    await reset(dut)
