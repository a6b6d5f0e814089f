"""Running trials through Ray Tune. Their own folders, not Tune's, say what is left to do."""

import logging
import os
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray import tune
from rich import progress
from rich.console import Console

from rllib_ina.cli.compare.trials import Trial
from rllib_ina.errors import InputError
from rllib_ina.rllib.startup import start_ray

TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints tables even at verbose=0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each run keeps its own logs
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's would wait for the running trials to end
}
RESUME = "Run the same command again to carry on."


def run_trials(trials: list[Trial], out: Path, console: Console) -> int:
    """Train those that are not finished. Returns the exit status."""
    waiting = [trial for trial in trials if not trial.is_finished()]
    if not waiting:
        return 0
    out.mkdir(parents=True, exist_ok=True)
    os.environ.update(TUNE_SETTINGS)
    try:
        start_ray()
        resources = {trial.method: _resources(trial) for trial in waiting}
        console.print(f"Training {len(waiting)} of {len(trials)} runs in {out}", soft_wrap=True)
        _tune(waiting, resources, console)
    except KeyboardInterrupt:
        finished = sum(trial.is_finished() for trial in trials)
        console.print(f"Stopped, with {finished} of {len(trials)} runs finished. {RESUME}")
        return 130
    failed = [trial for trial in waiting if not trial.is_finished()]
    if failed:
        console.print(f"{len(failed)} of {len(trials)} runs failed, so there is no report.")
        console.print(RESUME)
    return 1 if failed else 0


def _resources(trial: Trial) -> tune.PlacementGroupFactory:
    """What RLlib would ask Tune for. Tune waits for ever for more than the cluster has."""
    config = trial.plan().config
    request = config.algo_class.default_resource_request(config)
    for name, needed in request.required_resources.items():
        if needed > (present := ray.cluster_resources().get(name, 0)):
            raise InputError(
                f"A run of {trial.method} needs {needed:g} {name}, and Ray has {present:g}. "
                "Ask for fewer runners, learners or GPUs."
            )
    return request


def _tune(trials: list[Trial], resources: dict[str, Any], console: Console) -> None:
    home = os.getcwd()

    def train_one(config: dict[str, int]) -> dict[str, str]:
        """Returns its error: Tune would give a raised one only after the last trial."""
        from rllib_ina.cli.training import train  # here, or Tune complains of a slow set-up

        try:
            os.chdir(home)  # the user's files and relative paths are here
            sys.path.append(home)
            train(trials[config["trial"]].plan(), Console(quiet=True))
        except Exception:
            return {"failure": traceback.format_exc()}
        return {"failure": ""}

    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the watcher shows the errors
    with TemporaryDirectory(ignore_cleanup_errors=True) as storage:
        watcher = Watcher(trials, console)
        tuner = tune.Tuner(
            tune.with_resources(train_one, lambda x: resources[trials[x["trial"]].method]),
            param_space={"trial": tune.grid_search(range(len(trials)))},
            run_config=tune.RunConfig(storage_path=storage, verbose=0, callbacks=[watcher]),
        )
        with watcher.bar:
            tuner.fit()


class Watcher(tune.Callback):
    """One progress bar for all the trials, and a line as each ends."""

    def __init__(self, trials: list[Trial], console: Console) -> None:
        self.trials, self.console, self.looked_at = trials, console, 0.0
        self.errors_shown: set[str] = set()
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,.0f}/{task.total:,.0f} steps"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=console,
            transient=True,
            refresh_per_second=1,
            speed_estimate_period=300,
            disable=not console.is_terminal,
        )
        total = sum(sum(trial.options.steps) for trial in trials)
        self.task = self.bar.add_task("", total=total, completed=self._steps_done())

    def __reduce__(self) -> tuple[type, tuple]:
        return tune.Callback, ()  # Tune pickles its callbacks, and a console cannot be pickled

    def on_step_end(self, **info: Any) -> None:
        if not self.bar.disable and time.monotonic() - self.looked_at > 2:
            self.bar.update(self.task, completed=self._steps_done())
            self.looked_at = time.monotonic()

    def on_trial_complete(self, trial: Any, **info: Any) -> None:
        error = trial.last_result.get("failure")
        if error in self.errors_shown:
            self._say(trial, f"failed as above: {error.splitlines()[-1]}")
        elif error:
            self.errors_shown.add(error)
            self._say(trial, f"failed:\n{error}")
        else:
            self._say(trial, "finished")

    def on_trial_error(self, trial: Any, **info: Any) -> None:
        self._say(trial, "failed: its process crashed, or was killed, perhaps for lack of memory.")

    def _say(self, trial: Any, text: str) -> None:
        self.console.print(f"{self.trials[trial.config['trial']]} {text}", soft_wrap=True)

    def _steps_done(self) -> int:
        return sum(trial.steps_done() for trial in self.trials)
