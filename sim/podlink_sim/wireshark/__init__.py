"""The Wireshark dissector for podlink's frames."""

from pathlib import Path

__all__ = ["DISSECTOR"]

DISSECTOR = Path(__file__).with_name("podlink.lua")
"""The Lua script, for ``wireshark -X lua_script:...`` or Wireshark's folder of plugins."""
