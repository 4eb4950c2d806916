"""Exports a core, compiles it with Verilator and runs a cocotb bench on it."""

import os
import pickle
import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cocotb
from amaranth.lib import wiring
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb_tools import config
from cocotb_tools.runner import get_runner

from podlink_flow import verilator
from podlink_flow.cache import cached, digest
from podlink_flow.export import write_verilog

from .four_state import build_for_icarus, power_up
from .handshake import now_ns

CLOCK_NS = 1
POWER_UP_CYCLES = 32
_TOP = "dut"
_PARAMETERS = "PODLINK_BENCH_PARAMETERS"


def run_bench(
    component: wiring.Component | Path,
    module: str,
    directory: Path,
    *,
    parameters: object = None,
    tests: str | None = None,
    seed: int = 1,
    optimize: bool = False,
    internals: bool = False,
    four_state: bool = False,
) -> None:
    """Runs the cocotb tests of ``module`` on ``component``, in ``directory``.

    ``component`` may also be a Verilog file whose top module is ``dut``.

    The bench sees the ports of the exported Verilog, and with ``internals`` every signal under
    ``dut.core`` too. It gets ``parameters`` from :func:`bench_parameters`. ``tests`` is a regular
    expression that picks tests by name. With ``WAVES=1`` in the environment it writes ``dump.vcd``,
    or under Icarus ``dump.fst``.

    A bench spends most of its time in Python, so the model is compiled quickly rather than well,
    unless ``optimize`` is set. It is kept in the cache for as long as its Verilog is unchanged.

    With ``four_state``, or ``PODLINK_FOUR_STATE=1``, Icarus Verilog runs it instead, with no
    initial values and with RAMs that give X. A bench fails if it reads an X as a number.

    Raises ``AssertionError`` if a test fails or none ran.
    """
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    waves = os.environ.get("WAVES") == "1"
    if four_state := four_state or os.environ.get("PODLINK_FOUR_STATE") == "1":
        build_for_icarus(component, _TOP, directory, waves=waves)
    else:
        runtime = verilator.Runtime(optimize=int(optimize), vpi=True, trace=waves)
        source = component
        if not isinstance(source, Path):
            source, _ = write_verilog(source, _TOP, directory)
        (directory / _TOP).unlink(missing_ok=True)
        (directory / _TOP).symlink_to(_build(source.read_text(), runtime, internals))

    results = directory / "results.xml"
    environment = {
        _PARAMETERS: pickle.dumps(parameters).hex(),
        # cocotb's default rewrites the assertions of every library that a bench imports.
        "COCOTB_REWRITE_ASSERTION_FILES": f"{module.rpartition('.')[2]}.py */tests/*.py",
    }
    stopped = False
    try:
        get_runner("icarus" if four_state else "verilator").test(
            test_module=module,
            hdl_toplevel=_TOP,
            hdl_toplevel_lang="verilog",
            build_dir=directory,
            results_xml=str(results),
            test_filter=tests,
            seed=seed,
            extra_env=environment,
            waves=four_state and waves,
        )
    except (SystemExit, RuntimeError):
        stopped = True
    _check_results(results, module)
    if stopped:
        raise AssertionError(f"the simulator failed while it ran {module}")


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
    if unknown := now_ns() == 0 and cocotb.SIM_NAME.startswith("Icarus"):
        await power_up(dut)
    Clock(dut.clk, CLOCK_NS, "ns", impl="gpi").start()
    if unknown:
        await ClockCycles(dut.clk, POWER_UP_CYCLES)
    await reset(dut)


def _build(verilog: str, runtime: verilator.Runtime, internals: bool) -> Path:
    """The simulator of ``verilog``, with cocotb's main loop."""
    main = config.share_dir / "lib" / "verilator" / "verilator.cpp"
    libraries = [f"-L{config.libs_dir}", f"-Wl,-rpath,{config.libs_dir}", "-lcocotbvpi_verilator"]
    visible = f'`verilator_config\npublic_flat_rw -module "{_TOP}" -var "*"\n'
    arguments = ["--cc", "--vpi", "--prefix", "Vtop", "--top-module", _TOP, "--Mdir", "."]
    arguments += ["-Wno-fatal", "-Wno-lint", "--timescale", "1ns/1ps", "visible.vlt", "dut.v"]
    arguments += ["--trace-vcd"] * runtime.trace + ["--public-flat-rw"] * internals

    def build(folder: Path) -> None:
        (work := folder / "work").mkdir()
        (work / "dut.v").write_text(verilog)
        (work / "visible.vlt").write_text(visible)
        verilator.verilate(arguments, work)
        model = runtime.compile([*sorted(work.glob("*.cpp")), main], work / "model.o", f"-I{work}")
        runtime.link([model], folder / _TOP, *libraries)
        shutil.rmtree(work)

    options = [cocotb.__version__, repr(runtime), visible, *arguments, *libraries]
    return cached("benches", digest(verilator.toolchain(), verilog, *options), build) / _TOP


def _check_results(results: Path, module: str) -> None:
    if not results.exists():
        raise AssertionError(f"no cocotb test of {module} ran to its end; see the log")
    cases = ElementTree.parse(results).findall(".//testcase")
    ran = [case for case in cases if case.find("skipped") is None]
    failures = [
        f"\n{case.get('name')}: {outcome.get('message', '')}"
        for case in ran
        for outcome in case
        if outcome.tag in ("failure", "error")
    ]
    if not ran:
        raise AssertionError(f"no cocotb test of {module} ran")
    if failures:
        summary = f"{len(failures)} of {len(ran)} cocotb tests failed in {module}"
        raise AssertionError(summary + "".join(failures))
