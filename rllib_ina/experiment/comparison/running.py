"""Running trials through Ray Tune. Their own folders, not Tune's, say what is left to do."""

import os
import sys
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray import cloudpickle, tune

from rllib_ina.compat.ray import start_ray
from rllib_ina.errors import InputError
from rllib_ina.experiment.comparison.trials import Trial, plan_trials
from rllib_ina.experiment.folder import Location, RunFolder, locked
from rllib_ina.experiment.listener import Listener
from rllib_ina.experiment.plan import Plan
from rllib_ina.spec.sizes import whole

RESUME = "Run the same command again to carry on."


class RunsFailed(RuntimeError):
    """Some runs of a comparison did not finish. The others are kept."""


def train_methods(
    methods: Mapping[str, Plan], out: Location, *, seeds: int = 3, listener: Listener | None = None
) -> list[RunFolder]:
    """Train each method with each seed into `out/METHOD/seed_K`, or carry on the runs there."""
    out, listener = Path(out).expanduser().absolute(), listener or Listener()
    with locked(out):
        trials = plan_trials(methods, whole(seeds, "seeds"), out)
        if waiting := [trial for trial in trials if not trial.is_finished()]:
            try:
                start_ray()
                resources = [_resources(trial) for trial in waiting]
                listener.say(f"Training {len(waiting)} of {len(trials)} runs in {out}")
                _tune(waiting, resources, Watcher(waiting, listener))
            except KeyboardInterrupt as stop:
                finished = sum(trial.is_finished() for trial in trials)
                stop.add_note(f"Stopped, with {finished} of {len(trials)} runs finished. {RESUME}")
                raise
    if failed := sum(not trial.is_finished() for trial in waiting):
        raise RunsFailed(f"{failed} of {len(trials)} runs failed. {RESUME}")
    return [trial.folder for trial in trials]


def _resources(trial: Trial) -> tune.PlacementGroupFactory:
    """What RLlib would ask Tune for. Tune waits for ever for more than the cluster has."""
    config = trial.plan.first_config()
    request = config.algo_class.default_resource_request(config)
    for name, needed in request.required_resources.items():
        if needed > (present := ray.cluster_resources().get(name, 0)):
            raise InputError(
                f"A run of {trial.plan.method} needs {needed:g} {name}, and Ray has {present:g}. "
                "Ask for fewer runners, learners or GPUs."
            )
    return request


def _tune(trials: list[Trial], resources: list[Any], watcher: Watcher) -> None:
    home, pickled = os.getcwd(), cloudpickle.dumps(trials)

    def train_one(config: dict[str, int]) -> dict[str, str]:
        """Returns its error: Tune would give a raised one only after the last trial."""
        from rllib_ina.experiment.training import train  # here, or Tune complains of a slow set-up

        try:
            os.chdir(home)  # the user's files and relative paths are here
            sys.path.append(home)
            trial = cloudpickle.loads(pickled)[config["trial"]]  # which may import those files
            train(trial.plan, trial.folder, resume=trial.folder.exists())
        except (InputError, OSError) as error:
            return {"failure": str(error)}
        except Exception:
            return {"failure": traceback.format_exc()}
        return {"failure": ""}

    with TemporaryDirectory(ignore_cleanup_errors=True) as storage:
        tune.Tuner(
            tune.with_resources(train_one, lambda config: resources[config["trial"]]),
            param_space={"trial": tune.grid_search(range(len(trials)))},
            run_config=tune.RunConfig(storage_path=storage, verbose=0, callbacks=[watcher]),
        ).fit()


class Watcher(tune.Callback):
    """Tells a listener of the steps of all the trials together, and of each one's end."""

    def __init__(self, trials: list[Trial], listener: Listener) -> None:
        self.trials, self.listener, self.looked_at = trials, listener, 0.0
        self.total = sum(sum(trial.plan.stage_steps()) for trial in trials)
        self.errors_shown: set[str] = set()

    def __reduce__(self) -> tuple[type, tuple]:
        return tune.Callback, ()  # Tune pickles its callbacks, and a listener may hold a terminal

    def on_step_end(self, **info: Any) -> None:
        if time.monotonic() - self.looked_at > 2:
            self.listener.advance(sum(trial.steps_done() for trial in self.trials), self.total)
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
        self.listener.say(f"{self.trials[trial.config['trial']]} {text}")
