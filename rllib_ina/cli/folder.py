"""The first release had `rllib_ina.experiment.RunFolder`, which `draw_curves` takes, here."""

from rllib_ina.experiment.folder import RunFolder

__all__ = ["RunFolder"]
