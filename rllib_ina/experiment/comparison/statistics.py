"""The figures of transfer (Taylor and Stone, 2009), for each method against scratch."""

from dataclasses import dataclass
from typing import NamedTuple

from rllib_ina.experiment.comparison.runs import Run, Study
from rllib_ina.experiment.estimates import Estimate, difference, estimate, interquartile_mean
from rllib_ina.spec.sizes import Size, numbers


class Timing(NamedTuple):
    """Each seed's steps to the threshold. One that never got there stands at its last step."""

    in_all: list[int]
    since_growth: list[int]
    reached: int  # seeds
    cpu_seconds: list[float]  # in all; empty if some run's is unknown

    @property
    def complete(self) -> bool:
        return self.reached == len(self.in_all)


class Saving(NamedTuple):
    """Where seeds missed the threshold, these are only bounds."""

    in_all: Estimate
    since_growth: Estimate
    at_least: bool  # some of the baseline's seeds missed
    at_most: bool  # some of the method's seeds missed
    cpu_seconds: Estimate | None

    @property
    def known(self) -> bool:
        return not (self.at_least and self.at_most)


@dataclass
class Figures:
    """One method's. None stands for what its runs, or the lack of a baseline, leave unmeasured."""

    name: str
    runs: list[Run]
    final: Estimate
    first: Estimate | None
    timing: Timing | None
    gain: Estimate | None = None
    jump_start: Estimate | None = None
    saving: Saving | None = None
    gain_in_time: Estimate | None = None  # over the baseline, when both have had `equal_time`
    equal_time: float = 0.0

    @property
    def cpu_seconds(self) -> list[float]:
        """Each seed's whole run, or none."""
        known = all(run.cpu_seconds for run in self.runs)
        return [run.cpu_seconds[run.steps] for run in self.runs] if known else []

    @property
    def grew(self) -> bool:
        return self.runs[0].grew

    @property
    def steps(self) -> int:
        """The budget, which a run may pass by part of a fragment."""
        return self.runs[0].record.planned_bounds[-1]


class Comparison(NamedTuple):
    """The methods that end with one size of team."""

    size: Size
    threshold: float | None
    baseline: Figures | None
    methods: list[Figures]


def compare(study: Study, threshold: float | None = None) -> list[Comparison]:
    """Scores at different sizes are on different tasks, so each last size stands apart."""
    by_size: dict[Size, dict[str, list[Run]]] = {}
    for name, runs in study.methods.items():
        by_size.setdefault(runs[0].size, {})[name] = runs
    return [_compare(size, by_size[size], threshold) for size in sorted(by_size, key=numbers)]


def _compare(size: Size, methods: dict[str, list[Run]], threshold: float | None) -> Comparison:
    from_scratch = {
        name: float(interquartile_mean(_finals(runs)))
        for name, runs in methods.items()
        if not runs[0].grew
    }
    best = max(from_scratch, key=from_scratch.__getitem__, default=None)
    if threshold is None and best is not None:
        # A mean of equal scores can round to just above them all.
        threshold = min(from_scratch[best], max(_finals(methods[best])))
    figures = [_measure(name, runs, threshold) for name, runs in methods.items()]
    baseline = next((method for method in figures if method.name == best), None)
    for method in figures:
        if baseline and method.grew:
            _set_against(method, baseline)
    return Comparison(size, threshold, baseline, sorted(figures, key=lambda x: not x.grew))


def _measure(name: str, runs: list[Run], threshold: float | None) -> Figures:
    firsts, timing = _firsts(runs), None
    if threshold is not None and all(run.watched for run in runs):
        reached = [run.reaches(threshold) for run in runs]
        steps = [run.steps if at is None else at for run, at in zip(runs, reached, strict=True)]
        since_growth = [at - run.grown_at for run, at in zip(runs, steps, strict=True)]
        known = all(run.cpu_seconds for run in runs)
        cpu = [run.cpu_seconds[at] for run, at in zip(runs, steps, strict=True) if known]
        timing = Timing(steps, since_growth, len(runs) - reached.count(None), cpu)
    first = estimate(firsts) if firsts else None
    return Figures(name, runs, estimate(_finals(runs)), first, timing)


def _set_against(method: Figures, baseline: Figures) -> None:
    method.gain = difference(_finals(method.runs), _finals(baseline.runs))
    if method.first and baseline.first:
        method.jump_start = difference(_firsts(method.runs), _firsts(baseline.runs))
    if (ours := method.timing) and (theirs := baseline.timing):
        method.saving = Saving(
            difference(theirs.in_all, ours.in_all),
            difference(theirs.in_all, ours.since_growth),
            at_least=not theirs.complete,
            at_most=not ours.complete,
            cpu_seconds=difference(theirs.cpu_seconds, ours.cpu_seconds)
            if ours.cpu_seconds and theirs.cpu_seconds
            else None,
        )
    if method.cpu_seconds and baseline.cpu_seconds:
        limit = min(max(method.cpu_seconds), max(baseline.cpu_seconds))
        these, those = ([run.score_within(limit) for run in x.runs] for x in (method, baseline))
        if None not in these + those:
            method.gain_in_time, method.equal_time = difference(these, those), limit  # type: ignore[arg-type]


def _finals(runs: list[Run]) -> list[float]:
    return [run.final for run in runs]


def _firsts(runs: list[Run]) -> list[float]:
    """Every seed's, or none."""
    firsts = [run.first for run in runs if run.first is not None]
    return firsts if len(firsts) == len(runs) else []
