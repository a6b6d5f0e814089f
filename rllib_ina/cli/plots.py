"""Learning curves."""

from rllib_ina.cli.folder import RunFolder


def draw_run(folder: RunFolder) -> None:
    """Write `curve.png` in a run's folder."""
