"""A register map as a C header, as SystemRDL and as a manual's tables."""

import re
from collections.abc import Iterator, Sequence

from amaranth.hdl import Const

from podlink.soc.registers import Access, Page, Register
from podlink.soc.registers.model import PAGE_BYTES, addresses

_RDL = {
    Access.SETTING: "sw = rw; hw = r; reset = 0;",
    Access.STATUS: "sw = r; hw = w;",
    Access.CAPTURE: "sw = r; hw = w; we; reset = 0;",
    Access.PULSE: "sw = w; hw = r; singlepulse; reset = 0;",
    Access.START: "sw = rw; hw = r; onwrite = woset; hwclr; reset = 0;",
    Access.FLAGS: "sw = rw; hw = r; onwrite = woclr; hwset; reset = 0;",
}


def c_header(top: str, pages: Sequence[Page]) -> str:
    """Macros for the byte offset of each register, and for the masks of named bits."""
    prefix = top.upper()
    lines = [f"#ifndef {prefix}_H", f"#define {prefix}_H"]
    for number, page in enumerate(pages):
        stem = f"{prefix}_{page.name.upper()}"
        lines += ["", f"#define {stem}_PAGE {number * PAGE_BYTES:#06x}u"]
        for register in page.registers:
            name, address = f"{stem}_{register.name.upper()}", number * PAGE_BYTES + register.offset
            about = f"{register.width} bit{'s' * (register.width > 1)}; {register.access.value}"
            lines.append(f"/* {_plain(register.meaning)} ({about}) */")
            lines.append(f"#define {name} {address:#06x}u")
            for n, bit in enumerate(register.bits):
                lines.append(f"#define {name}_{bit.upper()} {1 << n:#x}u")
    return "\n".join([*lines, "", "#endif", ""])


def verilog_header(top: str, pages: Sequence[Page]) -> str:
    """The same offsets, for a testbench."""
    macros = addresses(pages).items()
    return "".join(f"`define {top.upper()}_{name.upper()} 'h{at:04x}\n" for name, at in macros)


def system_rdl(top: str, pages: Sequence[Page]) -> str:
    """An ``addrmap`` with a ``regfile`` for each page."""
    lines = [f"addrmap {top}_registers {{"]
    for number, page in enumerate(pages):
        lines.append("    regfile {")
        for register in page.registers:
            lines += ["        reg {", f'            desc = "{_plain(register.meaning)}";']
            lines += [f"            {field}" for field in _rdl_fields(register)]
            lines.append(f"        }} \\{register.name} @ {register.offset:#05x};")
        lines.append(f"    }} {page.name} @ {number * PAGE_BYTES:#06x};")
    return "\n".join([*lines, "};", ""])


def _rdl_fields(register: Register) -> Iterator[str]:
    behaviour = _RDL[register.access]
    if isinstance(register.pin, Const):
        behaviour = f"sw = r; hw = na; reset = {register.pin.value:#x};"
    for n, (name, meaning) in enumerate(register.bits.items()):
        yield f'field {{ {behaviour} desc = "{_plain(meaning)}"; }} {name}[{n}:{n}];'
    if not register.bits:
        yield f"field {{ {behaviour} }} value[{register.width - 1}:0];"


def rows(page: Page) -> Iterator[tuple[str, str, str, str, str]]:
    """The cells under ``HEADINGS`` for each register. An array has one row, for its element K."""
    seen: dict[str, list[Register]] = {}
    for register in page.registers:
        seen.setdefault(re.sub(r"_\d+(?=_|$)", "_K", register.name), []).append(register)
    for name, (first, *others) in seen.items():
        offset = f"{first.offset:#05x}"
        if others:
            offset += f" + {others[0].offset - first.offset} K"
        bits = (f"; bit {n}, `{bit}`: {text}" for n, (bit, text) in enumerate(first.bits.items()))
        meaning = first.meaning + "".join(bits) * (first.access is Access.FLAGS)
        name = name if others else first.name
        yield offset, f"`{name}`", str(first.width), first.access.value, meaning


def markdown(top: str, pages: Sequence[Page]) -> str:
    """A table for each page."""
    lines = [f"# The registers of `{top}`"]
    for number, page in enumerate(pages):
        lines += ["", f"## `{page.name}`, at {number * PAGE_BYTES:#06x}", ""]
        table = [HEADINGS, ("---",) * len(HEADINGS), *rows(page)]
        lines += [f"| {' | '.join(row)} |" for row in table]
    return "\n".join([*lines, ""])


HEADINGS = ("offset", "register", "bits", "access", "meaning")


def _plain(text: str) -> str:
    return text.replace("`", "").replace('"', "'").replace("*/", "* /")
