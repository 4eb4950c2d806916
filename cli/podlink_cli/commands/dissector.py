"""Print the path of the Wireshark dissector for podlink's frames."""

from argparse import ArgumentParser, Namespace

from . import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = 'Use it as in: wireshark -X "lua_script:$(podlink dissector)" FILE.pcap'


def execute(args: Namespace) -> Outcome:
    from podlink_sim.wireshark import DISSECTOR

    return Outcome({"ok": True, "path": DISSECTOR}, str(DISSECTOR))
