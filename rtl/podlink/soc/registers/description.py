"""The ports of cores that become registers, and where each lies in a page.

A port has the same place in every core. Programs rely on these places, so none may move, and a
struct or a list of counters may only grow at its end.
"""

from dataclasses import dataclass

IDENTITY = 0x504C0001
"""``PL``, and the version of this way of laying registers out."""

ID, SOFT_RESET, IRQ_STATUS, IRQ_ENABLE = range(0, 16, 4)

INTERRUPTS = {
    "link_up": "`up` rose",
    "link_down": "`up` fell",
    "fault": "a counter of drops, damage, refusals or failures moved",
    "message": "a register named `valid` is set",
}
FAULTS = (
    *("drop_", "bad_", "refused", "unmapped_", "illegal_", "failed", "memory_"),
    *("timed_out", "isolated", "expired", "abandoned"),
)
"""A counter with one of these in its name raises ``fault``."""


@dataclass(frozen=True)
class Place:
    offset: int
    meaning: str
    pulses: tuple[str, ...] = ()  # of its registers, those that act for one cycle


INPUTS = {
    "xpu": Place(0x100, "This XPU's id. Writing a new one starts a soft reset"),
    "timeout": Place(0x104, "Cycles without an answer that make a time-out; 0 for the default"),
    "retries": Place(0x108, "Time-outs in a row that are retried; 0 for the default"),
    "command_limit": Place(0x10C, "The most commands in a packet; 0 for `max_commands`"),
    "partition": Place(0x110, "Packets of any other partition are dropped"),
    "deadline": Place(0x114, "Cycles that a whole transaction may take; 0 for the default"),
    "request_timeout": Place(0x118, "Cycles that a whole transaction may take; 0 for the default"),
    "paths_off": Place(0x11C, "A bit for each path that is not to be used"),
    "pfc": Place(0x120, "When to pause the far end, and how long a quantum lasts"),
    "retry_limits": Place(0x140, "The timers of link retry; 0 for the defaults"),
    "class_map": Place(0x180, "What to XOR this class of service with to find its class"),
    "ecn_threshold": Place(0x1A0, "Beats of backlog in this class that mark a frame; 0 for never"),
    "settings": Place(0x200, "A setting of the data link layer"),
    "dl_settings": Place(0x200, "A setting of the data link layer"),
    "tl_settings": Place(0x280, "A setting of the transaction layer"),
    "compress_requests": Place(0x284, "Compress requests where the far end allows it"),
    "compress_responses": Place(0x288, "Compress responses where the far end allows it"),
    "hold_idle": Place(0x2C0, "Hold the link in DL Idle"),
    "identify": Place(0x2C4, "Exchange device ids and port numbers", ("identify",)),
    "uart_reset": Place(0x2C8, "Reset the UART of both ends", ("uart_reset",)),
    "drop": Place(0x2CC, "Hold the port in drop mode"),
    "check_sources": Place(0x2D0, "Deny a request whose source id is not at its port"),
    "inject": Place(0x2E0, "Damage flits on purpose", ("inject_once",)),
    "resume": Place(0x2D4, "Leave drop mode", ("resume",)),
    "connect_i": Place(0x600, "Opens the connection to a peer anew"),
    "resume_i": Place(0x640, "Ends the isolation of a peer, or of all"),
    "route_i": Place(0x660, "Writes a row of the routing table"),
    "uart_i": Place(0x680, "A word for the far end's UART"),
    "windows": Place(
        0x100, "Leads 2^`size_bits` bytes at `base` to `target` in `peer`; below 12 closes it"
    ),
    "rules": Place(
        0x500,
        "Lets a peer use `m_axi` from the byte address `first` to `last`, in whole 4 KB pages",
    ),
    "regions": Place(0xC00, "A range of memory that a key lets a peer write"),
}
OUTPUTS = {
    "up": Place(0x400, "The port carries traffic"),
    "link_up": Place(0x404, "The data link layer is up"),
    "dropping": Place(0x408, "The port is in drop mode"),
    "status": Place(0x410, "The state of the transaction port"),
    "tl_status": Place(0x420, "The state of the transaction layer"),
    "dl_status": Place(0x460, "The state of the data link layer"),
    "denial": Place(0x4E0, "The latest packet that this port was denied"),
    "failed_o": Place(0x700, "The latest peer whose connection failed on this channel"),
    "uart_o": Place(0x740, "A word from the far end's UART"),
}
COUNTERS = {"counters": 0x900, "table": 0xC00, "dl_counters": 0xD00, "tl_counters": 0xF00}

KEPT = ("up", "link_up")
"""These stay ports as well."""
