"""Marks the registers of Amaranth's synchronisers in exported Verilog."""

from typing import Any

from amaranth.hdl import Fragment


class MarkingPlatform:
    """Stands in for a platform, and changes nothing but to give synchronisers ``ASYNC_REG``.

    That tells a tool to place the stages close together, and not to retime them or to merge them
    into a shift register.
    """

    def get_ff_sync(self, synchroniser: Any) -> Any:
        fragment: Any = Fragment.get(synchroniser.elaborate(None), None)
        for domain, statements in fragment.statements.items():
            if domain != "comb":
                for stage in statements:
                    stage.lhs.attrs["ASYNC_REG"] = "TRUE"
        return fragment

    get_async_ff_sync = get_ff_sync
