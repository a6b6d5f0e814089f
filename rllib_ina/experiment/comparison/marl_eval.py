"""The scores in the raw-data format of marl-eval (Gorsane et al., 2022)."""

from typing import Any

import numpy as np

from rllib_ina.experiment.comparison.runs import Run, Study
from rllib_ina.experiment.record import Row, team_name
from rllib_ina.spec.sizes import numbers


def to_marl_eval(study: Study) -> dict[str, Any]:
    """{environment: {task: {method: {run: {step: metrics}}}}}, with a task for each last size."""
    steps = _shared_steps([run for runs in study.methods.values() for run in runs])
    tasks: dict[str, dict[str, Any]] = {}
    for name, runs in study.methods.items():
        tasks.setdefault(team_name(runs[0].size), {})[name] = {
            f"run_{number}": _entries(run, steps) for number, run in enumerate(runs, 1)
        }
    return {study.env.lower(): tasks}  # marl-eval looks environments up in lower case


def _shared_steps(runs: list[Run]) -> list[int]:
    """marl-eval wants the same evenly spaced steps in every run: as many as the sparsest has."""
    logged = [{row["env_steps"] for row in run.scores} for run in runs]
    first, last = max(map(min, logged)), min(map(max, logged))
    count = min(sum(first <= step <= last for step in steps) for steps in logged)
    return np.linspace(first, last, count).round().astype(int).tolist()


def _entries(run: Run, steps: list[int]) -> Row:
    """At each step, the latest score. A final one stands in only where there is no other."""
    scores = [row for row in run.scores if not (row["final"] and run.watched)]
    entries = {}
    for number, step in enumerate(steps, 1):
        latest = [row for row in scores if row["env_steps"] <= step] or scores[:1]
        metrics = {
            "return": [latest[-1]["return_per_agent"]],
            "team_size": [numbers(latest[-1]["size"])[0]],
        }
        entries[f"step_{number}"] = {"step_count": step, **metrics}
    return entries | {
        "absolute_metrics": {"return": [run.final], "team_size": [numbers(run.size)[0]]}
    }
