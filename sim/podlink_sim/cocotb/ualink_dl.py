"""All that a cocotb bench of a UALink data link layer needs."""

from ..codecs.ualink_dl_packing import TlFlit
from .ualink_model import DlModel
from .ualink_partner import DlPartner, Passage
from .ualink_tl import TlSink, TlSource

__all__ = ["DlModel", "DlPartner", "Passage", "TlFlit", "TlSink", "TlSource"]
