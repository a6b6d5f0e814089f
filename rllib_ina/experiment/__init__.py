"""Staged runs, their folders and plots, and comparisons between them.

Names load on first use, so that reading runs loads neither Ray nor torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rllib_ina.experiment.comparison.report import write_report
    from rllib_ina.experiment.comparison.running import RunsFailed, train_methods
    from rllib_ina.experiment.film import render
    from rllib_ina.experiment.folder import RunFolder
    from rllib_ina.experiment.listener import Listener
    from rllib_ina.experiment.plan import Plan
    from rllib_ina.experiment.plots import draw_curves
    from rllib_ina.experiment.saved import evaluate, export
    from rllib_ina.experiment.training import train

__all__ = [
    "Listener",
    "Plan",
    "RunFolder",
    "RunsFailed",
    "draw_curves",
    "evaluate",
    "export",
    "render",
    "train",
    "train_methods",
    "write_report",
]

_HOMES = {
    "Listener": "listener",
    "Plan": "plan",
    "RunFolder": "folder",
    "RunsFailed": "comparison.running",
    "draw_curves": "plots",
    "evaluate": "saved",
    "export": "saved",
    "render": "film",
    "train": "training",
    "train_methods": "comparison.running",
    "write_report": "comparison.report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
