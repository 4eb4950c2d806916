"""Print the headers and commands of each frame in a pcap or pcapng file."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from . import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("capture", type=Path, metavar="FILE", help="frames with or without FCS")
    for option, whose in (
        ("--ethertype", "of ESUN frames (default: 88b5)"),
        ("--ufh-ethertype", "of UFH frames (default: e790)"),
        ("--lite-ethertype", "of SUE Lite frames (default: 88b6)"),
    ):
        parser.add_argument(option, type=_hexadecimal, metavar="HEX", help=whose)
    parser.add_argument("--udp-port", type=int, metavar="N", help="of datagrams (default: 4793)")


def execute(args: Namespace) -> Outcome:
    from podlink_sim.decode import decode, decode_frames
    from podlink_sim.decode_text import describe

    names = ("ethertype", "ufh_ethertype", "lite_ethertype", "udp_port")
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    if args.json:
        return Outcome(data=decode(args.capture, **options), text="")
    return Outcome(data={}, text=describe(decode_frames(args.capture, **options)))


def _hexadecimal(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise ArgumentTypeError(f"expected a hexadecimal number, not {text!r}") from None
