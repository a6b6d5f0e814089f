"""A comparison in words: the answer to "did growing pay?", and the cells of its table."""

import math
from collections.abc import Callable, Sequence

from rllib_ina.experiment.comparison.statistics import Comparison, Figures, Saving, Timing
from rllib_ina.experiment.estimates import Estimate, estimate
from rllib_ina.spec.sizes import label

FEWEST_SEEDS = 3  # for any answer
ENOUGH_SEEDS = 5  # for a plain yes or no
Show = Callable[[float], str]


def answers(comparison: Comparison) -> list[str]:
    """One for each method that grew."""
    size, baseline = label(comparison.size), comparison.baseline
    grown = [method for method in comparison.methods if method.grew]
    if not grown:
        return [f"These runs cannot say: none of them grew to a team of {size}."]
    if not baseline:
        return [f"These runs cannot say: none of them trained a team of {size} from scratch."]
    return [_answer(method, baseline, comparison) for method in grown]


def cautions(comparisons: list[Comparison]) -> list[str]:
    methods = [method for comparison in comparisons for method in comparison.methods]
    seeds = {len(method.runs) for method in methods}
    possible = {
        f"With fewer than {ENOUGH_SEEDS} seeds, bootstrap intervals come out too narrow. "
        "Run more before you publish.": max(seeds) > 1 and min(seeds) < ENOUGH_SEEDS,
        "Some runs have no scores on the way, so their jump start and steps to the threshold are "
        "unknown, and the curves show training returns. Train with --evals 10.": any(
            not run.watched for method in methods for run in method.runs
        ),
        "A seed that never reached the threshold counts as its whole run, which gives the bounds "
        "marked ≥ and ≤. A lower --threshold may time every seed.": any(
            method.timing and not method.timing.complete for method in methods
        ),
        "Some scores include episodes that were cut off at --max-episode-steps.": any(
            row.get("capped_share") for x in methods for run in x.runs for row in run.scores
        ),
        "marl-eval needs as many seeds of each method, and these differ.": len(seeds) > 1,
    }
    return [caution for caution, applies in possible.items() if applies]


def table(comparison: Comparison) -> dict[str, list[str]]:
    """For each figure that some method has, a cell for each method."""
    score, threshold = _score_format(comparison), comparison.threshold
    goal = "" if threshold is None else score(threshold)

    def signed(value: float) -> str:
        return "+" * (value > 0) + score(value)

    rows: dict[str, Callable[[Figures], str | None]] = {
        "Team": lambda x: ", ".join(map(label, x.runs[0].record.sizes)),
        "Seeds": lambda x: str(len(x.runs)),
        "Steps in a run": lambda x: _steps(x.steps),
        "Final score": lambda x: _cell(x.final, score),
        "Gain over scratch": lambda x: x.gain and _cell(x.gain, signed),
        "CPU time in a run": lambda x: (
            _cell(estimate(x.cpu_seconds), _time) if x.cpu_seconds else None
        ),
        "Gain at equal CPU time": lambda x: x.gain_in_time and _cell(x.gain_in_time, signed),
        "First score": lambda x: x.first and _cell(x.first, score),
        "Jump start": lambda x: x.jump_start and _cell(x.jump_start, signed),
        f"Seeds that reached {goal}": lambda x: x.timing and f"{x.timing.reached} of {len(x.runs)}",
        "Steps to it, in all": lambda x: x.timing and _timed(x.timing, x.timing.in_all),
        "Steps to it, since growth": lambda x: (
            _timed(x.timing, x.timing.since_growth) if x.timing and x.grew else None
        ),
        "Steps saved, in all": lambda x: x.saving and _saved(x, x.saving, x.saving.in_all),
        "Steps saved, since growth": lambda x: (
            x.saving and _saved(x, x.saving, x.saving.since_growth)
        ),
        "CPU time to it": lambda x: (
            _timed(x.timing, x.timing.cpu_seconds, _time)
            if x.timing and x.timing.cpu_seconds
            else None
        ),
        "CPU time saved": lambda x: (
            x.saving and x.saving.cpu_seconds and _saved(x, x.saving, x.saving.cpu_seconds, _time)
        ),
    }
    cells = {name: [cell(x) or "" for x in comparison.methods] for name, cell in rows.items()}
    return {name: row for name, row in cells.items() if any(row)}


def _answer(method: Figures, baseline: Figures, comparison: Comparison) -> str:
    score, gain, saving = _score_format(comparison), method.gain, method.saving
    assert gain and comparison.threshold is not None
    # A better score bought with more steps is no evidence, and nor is a bound on the wrong side.
    higher = gain.low > 0 and method.steps <= baseline.steps
    lower = gain.high < 0 and method.steps >= baseline.steps
    sooner = bool(saving and saving.in_all.low > 0 and not saving.at_most)
    later = bool(saving and saving.in_all.high < 0 and not saving.at_least)
    seeds = min(len(method.runs), len(baseline.runs))
    sure = seeds >= ENOUGH_SEEDS
    verdict = {
        (True, False): "Yes" if sure else f"Probably, on only {seeds} seeds",
        (False, True): "No" if sure else f"Probably not, on only {seeds} seeds",
        (True, True): "In part" if sure else f"Perhaps in part, on only {seeds} seeds",
        (False, False): f"Unclear, on {seeds} seeds",
    }[higher or sooner, lower or later]
    if seeds < FEWEST_SEEDS:
        verdict = f"Too few seeds to tell ({seeds})"
    ours, theirs = (f" after {_steps(x.steps)} steps" for x in (method, baseline))
    ends = (
        f"{method.name} ended at {score(method.final.value)}{ours * (ours != theirs)}, and "
        f"{baseline.name} at {score(baseline.final.value)}{theirs * (ours != theirs)}"
        + ", a gap within the seeds' spread"
        * (gain.low <= 0 <= gain.high)
    )
    race = _race(method, baseline, score(comparison.threshold))
    return f"{verdict}: {ends}.{race}{_by_time(method, score)}"


def _by_time(method: Figures, score: Show) -> str:
    """A small team's steps are cheap, so growing may pay in time where it does not in steps."""
    parts, saving = [], method.saving
    if gain := method.gain_in_time:
        parts.append(
            f"after {_time(method.equal_time)} the grown team was {score(abs(gain.value))} "
            + ("ahead" if gain.value >= 0 else "behind")
            + " (within the seeds' spread)" * (gain.low <= 0 <= gain.high)
        )
    if saving and saving.cpu_seconds and saving.known and method.timing and method.timing.reached:
        margin = _margin(saving, saving.cpu_seconds, _time, "sooner", "later")
        parts.append(f"{'it' if parts else 'the grown team'} reached the threshold {margin}")
    return f" By CPU time, counting every stage, {', and '.join(parts)}." if parts else ""


def _margin(saving: Saving, saved: Estimate, show: Show, less: str, more: str) -> str:
    sooner = saved.value >= 0
    bound = "at least " if saving.at_least == sooner else "at most "
    return (
        bound * (saving.at_least or saving.at_most)
        + f"{show(abs(saved.value))} {less if sooner else more}"
        + " (within the seeds' spread)" * (saved.low <= 0 <= saved.high)
    )


def _race(method: Figures, baseline: Figures, goal: str) -> str:
    """Which reached the threshold first."""
    ours, theirs, saving = method.timing, baseline.timing, method.saving
    if not (ours and theirs and saving):
        return ""
    opening = f" To reach {goal}, the grown team took"
    if not (ours.complete and theirs.complete):
        reached = (
            f" The grown team reached {goal} in {ours.reached} of {len(method.runs)} seeds, and "
            f"the team from scratch in {theirs.reached} of {len(baseline.runs)}."
        )
        if not (saving.known and ours.reached):
            return reached
        opening = f"{reached} The grown team took"

    def margin(saved: Estimate) -> str:
        return _margin(saving, saved, _steps, "fewer steps", "more steps")

    return (
        f"{opening} {margin(saving.in_all)} counting the smaller teams' training, and "
        f"{margin(saving.since_growth)} counting from the growth."
    )


def _timed(timing: Timing, amounts: Sequence[float], show: Show | None = None) -> str:
    if not timing.reached:
        return "never reached"
    return "≥ " * (not timing.complete) + _cell(estimate(amounts), show or _steps)


def _saved(method: Figures, saving: Saving, saved: Estimate, show: Show | None = None) -> str:
    if method.timing and not method.timing.reached:
        return "never reached"
    if not saving.known:
        return "unknown"
    return "≥ " * saving.at_least + "≤ " * saving.at_most + _cell(saved, show or _steps)


def _cell(figure: Estimate, show: Show) -> str:
    interval = "" if math.isnan(figure.low) else f" [{show(figure.low)}, {show(figure.high)}]"
    return show(figure.value) + interval


def _score_format(comparison: Comparison) -> Show:
    """As many decimals for every score as give the largest final score three digits, or one."""
    largest = max(abs(method.final.value) for method in comparison.methods) or 1
    decimals = max(1, 2 - math.floor(math.log10(largest)))
    return lambda value: f"{value:z.{decimals}f}"


def _time(seconds: float) -> str:
    return f"{seconds:z,.{int(abs(seconds) < 10)}f} s"


def _steps(steps: float) -> str:
    """Three digits: 950, 12.5k, 1.28M."""
    rounded = float(f"{steps:.3g}")
    unit, suffix = (1e6, "M") if abs(rounded) >= 1e6 else (1e3, "k")
    return f"{rounded / unit:g}{suffix}" if abs(rounded) >= 1e3 else f"{rounded:z.0f}"
