"""A stage of a pipeline that never stalls, and whose register is optional."""

from types import SimpleNamespace
from typing import Any

from amaranth.hdl import Module, Signal, Value

from .bits import view


def stage(m: Module, name: str, registered: bool, valid: Value, **values: Any) -> Any:
    """Returns ``valid`` and ``values`` as attributes: a cycle later if ``registered``."""
    domain = m.d.sync if registered else m.d.comb
    result = SimpleNamespace(valid=Signal(name=f"{name}_valid"))
    domain += result.valid.eq(valid)
    for key, value in values.items():
        setattr(result, key, view(value.shape(), name=f"{name}_{key}", reset_less=True))
        domain += getattr(result, key).eq(value)
    return result
