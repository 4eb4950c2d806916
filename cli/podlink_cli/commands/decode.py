"""Print the headers and commands of each frame in a pcap or pcapng file."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from . import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("capture", type=Path, metavar="FILE", help="frames with or without FCS")
    parser.add_argument(
        "--ethertype", type=_hexadecimal, metavar="HEX", help="of ESUN frames (default: 88b5)"
    )


def execute(args: Namespace) -> Outcome:
    from podlink_sim.decode import decode, decode_frames
    from podlink_sim.decode_text import describe

    options = {} if args.ethertype is None else {"ethertype": args.ethertype}
    if args.json:
        return Outcome(data=decode(args.capture, **options), text="")
    return Outcome(data={}, text=describe(decode_frames(args.capture, **options)))


def _hexadecimal(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise ArgumentTypeError(f"expected a hexadecimal number, not {text!r}") from None
