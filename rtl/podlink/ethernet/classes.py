"""Which traffic class a frame belongs to. A link and the switch behind it must agree on that."""

from typing import Any

from amaranth.hdl import Value
from amaranth.lib import data

CLASS_MAP = data.ArrayLayout(3, 8)
"""An entry for each CoS. All zeros gives the CoS modulo the number of classes."""


def class_of(cos: Value, class_map: Any, classes: int) -> Value:
    """The class that ``class_map`` gives a CoS."""
    return (cos ^ class_map[cos]) % classes
