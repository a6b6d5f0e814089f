"""Command lines that train any algorithm on a toy task in a fraction of a second."""

import json
from dataclasses import fields

import numpy as np
from safetensors.numpy import load_file

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.cli.main import main

COMMON = {
    "fcnet_hiddens": [8, 8],
    "num_envs_per_env_runner": 2,
    "rollout_fragment_length": 4,
    "min_sample_timesteps_per_iteration": 24,
}
LEARNING = {  # each is set where the algorithm has it
    "train_batch_size_per_learner": 16,
    "training_intensity": 4,
    "num_steps_sampled_before_learning_starts": 8,
    "critic_warmup": 1,
    "minibatch_size": 8,
    "num_epochs": 2,
}


def tiny(algorithm="maddpg-ina", env="toys:Signal"):
    """Fragments have 8 steps, and iterations 24."""
    config = ALGORITHMS[algorithm].config()
    known = {field.name for field in fields(config.settings()) if hasattr(config, field.name)}
    settings = COMMON | {name: x for name, x in LEARNING.items() if name in known}
    return (
        f"train {env} --algo {algorithm} --layout toys:layout --seed 0 --episodes 4 "
        f"--eval-episodes 2 --env-arg discrete={algorithm == 'team-dqn'} "
    ) + " ".join(f"--set {name}={json.dumps(x).replace(' ', '')}" for name, x in settings.items())


def run(command, *more):
    return main([*command.split(), *map(str, more)])


def same_weights(checkpoint, other):
    these, those = (load_file(path / "team.safetensors") for path in (checkpoint, other))
    return these.keys() == those.keys() and all(np.array_equal(these[k], those[k]) for k in these)
