"""The first release's manual gave this path for `rllib_ina.experiment.draw_curves`."""

from rllib_ina.experiment.folder import RunFolder
from rllib_ina.experiment.plots import draw_curves

__all__ = ["RunFolder", "draw_curves"]
