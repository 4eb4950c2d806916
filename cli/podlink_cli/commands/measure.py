"""Run traffic on an FPGA board, and read back goodput, latency and counters."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from . import Outcome

_OPTIONS = {
    "pattern": (str, "NAME", "uniform (the default), pair, exchange, incast or all-to-all"),
    "op": (str, "NAME", "write (the default), read, atomic or mixed"),
    "size": (int, "BYTES", "of a transaction, 1 to 256 (default 256; an atomic has 8)"),
    "load": (float, "SHARE", "of the datapath that each sender offers, 0.01 to 1 (default 1)"),
    "count": (int, "N", "transactions from each sender, up to 1000000 (default 10000)"),
    "seed": (int, "N", "for the traffic, 0 to 65535 (default 1)"),
    "baud": (int, "RATE", "as the design was built (default 115200)"),
    "timeout": (float, "SECONDS", "to wait for an answer, or for progress (default 5)"),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port", required=True, metavar="DEV", help="the board's serial port, such as /dev/ttyUSB0"
    )
    for name, (kind, metavar, purpose) in _OPTIONS.items():
        parser.add_argument(f"--{name}", type=kind, default=SUPPRESS, metavar=metavar, help=purpose)


def execute(args: Namespace) -> Outcome:
    from podlink_boards.measure import measure

    given = {name: value for name, value in vars(args).items() if name in _OPTIONS}
    result = measure(args.port, **given)
    return Outcome(result.as_dict(), result.report(), result.ok)
