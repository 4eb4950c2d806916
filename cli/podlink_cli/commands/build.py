"""Build a bitstream for an FPGA board."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from podlink_boards.boards import BOARDS, DESIGNS, find_board, find_design
from podlink_flow.errors import InputError

from . import Outcome, add_set_option, describe


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--board", metavar="BOARD", help=", ".join(BOARDS))
    parser.add_argument(
        "--design", metavar="DESIGN", help=f"{', '.join(DESIGNS)}; each board has a default"
    )
    add_set_option(parser, "clock_mhz=60")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the placer's seed")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="by default build/BOARD/DESIGN"
    )
    parser.add_argument("--program", action="store_true", help="then load it into the board")
    parser.add_argument("--list", action="store_true", help="show the boards and the designs")


def execute(args: Namespace) -> Outcome:
    if args.list:
        return _listing(args.board, args.design)
    if args.board is None:
        raise InputError(f"name a board with --board: {', '.join(BOARDS)}; --list describes them")
    board = find_board(args.board)
    design = board.designs[0] if args.design is None else args.design

    from podlink_boards.build import build

    folder = args.output or Path("build", args.board, design)
    settings = dict(args.settings)
    result = build(args.board, folder, design, settings, seed=args.seed, program=args.program)
    ok = result.timing_met is not False
    data = {"ok": ok, "board": args.board, "design": design, **asdict(result)}
    title = f"{design} on {args.board} ({result.part})"
    return Outcome(data, [title, *_report(result, design)], ok)


def _report(result: Any, design: str) -> list[str]:
    if result.bitstream is None:
        return [
            f"The Vivado project is in {result.directory}.",
            "Vivado is not installed, so there is no bitstream. With Vivado, run this there:",
            f"  vivado -mode batch -source podlink_{design}.tcl",
        ]
    area = {"LUTs": result.luts, "flip-flops": result.flip_flops, "block RAMs": result.block_rams}
    lines = [f"  {label:<12}{n:>8,}" for label, n in area.items()]
    for name, clock in result.clocks.items():
        lines.append(f"  {name:<12}{clock.fmax_mhz:>8.1f} MHz, and needs {clock.needed_mhz:g}")
    for name, path in result.crossings.items():
        lines.append(f"  {name}: {path.delay_ns:.1f} ns, and may take {path.allowed_ns:g}")
    if not result.timing_met:
        advice = "try another --seed, or a lower clock with --set clock_mhz=N"
        verdict = f"Timing is NOT met, so {result.bitstream} may not work; {advice}."
        return [*lines, *result.critical_path.splitlines(), verdict]
    loaded = "The board is programmed." if result.programmed else "--program loads it."
    return [*lines, f"Timing is met. The bitstream is {result.bitstream}. {loaded}"]


def _listing(board: str | None, design: str | None) -> Outcome:
    boards = {name: find_board(name) for name in ([board] if board else BOARDS)}
    lines = [f"{'board':<18}{'':<36}designs, with the default first"]
    for name, entry in boards.items():
        lines.append(f"{name:<18}{entry.summary:<36}{', '.join(entry.designs)}")
    offered = [name for name in DESIGNS if any(name in b.designs for b in boards.values())]
    designs, text = describe(
        {name: find_design(name) for name in ([design] if design else offered)}
    )
    rows = {name: {"summary": b.summary, "designs": b.designs} for name, b in boards.items()}
    return Outcome({"boards": rows, "designs": designs}, [*lines, "", text])
