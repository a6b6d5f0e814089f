"""The interquartile mean over seeds, with a 95% bootstrap interval (Agarwal et al., 2021)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    """One seed gives no interval: `low` and `high` are then NaN."""

    value: float
    low: float
    high: float


def interquartile_mean(values: Any, axis: int = 0) -> Any:
    """The mean without the lowest and highest quarters, rounded down: 3 seeds lose none."""
    return stats.trim_mean(values, 0.25, axis=axis)


def estimate(values: Sequence[float]) -> Estimate:
    return Estimate(*map(float, band(np.array(values))))


def difference(these: Sequence[float], those: Sequence[float]) -> Estimate:
    """One interquartile mean less another, each resampled over its own seeds."""

    def gap(these: np.ndarray, those: np.ndarray, axis: int = 0) -> np.ndarray:
        return interquartile_mean(these, axis) - interquartile_mean(those, axis)

    return Estimate(*map(float, _bootstrap(gap, np.array(these), np.array(those))))


def band(curves: np.ndarray) -> tuple[Any, Any, Any]:
    """The middle, low and high curves of [seeds, steps]."""
    return _bootstrap(interquartile_mean, curves)


def _bootstrap(statistic: Callable[..., Any], *samples: np.ndarray) -> tuple[Any, Any, Any]:
    value = statistic(*samples)
    if min(map(len, samples)) < 2:
        return value, value * np.nan, value * np.nan
    result = stats.bootstrap(samples, statistic, n_resamples=RESAMPLES, method="percentile", rng=0)
    return value, *result.confidence_interval
