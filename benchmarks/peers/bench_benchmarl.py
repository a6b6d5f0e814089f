"""BenchMARL's MAPPO or MADDPG on a VMAS scenario, with the settings of its fine_tuned/vmas.

A score is its own evaluation: 200 episodes without exploration, whose time is left out.
"""

import tempfile
import time

import torch
from benchmarl.algorithms import MaddpgConfig, MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from curves import Curve, options

METHODS = {"mappo": MappoConfig, "maddpg": MaddpgConfig}
TUNED = {  # where it differs from BenchMARL's defaults
    "gamma": 0.9,
    "exploration_anneal_frames": 1_000_000,
    "max_n_frames": 10_000_000,
    "on_policy_collected_frames_per_batch": 60_000,
    "on_policy_n_envs_per_worker": 600,
    "on_policy_minibatch_size": 4096,
    "off_policy_n_envs_per_worker": 60,
    "evaluation_episodes": 200,
}
LOGGING = {"render": False, "loggers": [], "create_json": True}


class Scores(Callback):
    def on_setup(self) -> None:
        self.curve = Curve(given)

    def on_train_end(self, *arguments: object) -> None:
        self.trained = time.process_time()

    def on_evaluation_end(self, episodes: list) -> None:
        returns = [episode["next", "agents", "reward"].sum(0).mean() for episode in episodes]
        score, scoring = float(torch.stack(returns).mean()), time.process_time() - self.trained
        self.curve.add(self.experiment.total_frames, score, scoring)


if __name__ == "__main__":
    given = options(__doc__, method="mappo")
    config, network = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    with tempfile.TemporaryDirectory() as folder:
        every = 60_000 if given.method == "mappo" else 24_000
        vars(config).update(TUNED | LOGGING, save_folder=folder, evaluation_interval=every)
        Experiment(
            task=VmasTask[given.env.removeprefix("vmas/").upper()].get_from_yaml(),
            algorithm_config=METHODS[given.method].get_from_yaml(),
            model_config=network,
            critic_model_config=network,
            seed=given.seed,
            config=config,
            callbacks=[Scores()],
        ).run()
