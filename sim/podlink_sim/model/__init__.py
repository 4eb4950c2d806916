"""The analytic model of a pod and of NVLink. Nothing here is simulated or measured.

The plain arithmetic of links and collectives is in ``podlink_sim.analytic``.
"""

from .nvlink import GENERATIONS, Nvlink
from .pod import Prediction, predict
from .sizing import Sizes, size

__all__ = ["GENERATIONS", "Nvlink", "Prediction", "Sizes", "predict", "size"]
