"""`rllib-ina eval`."""

import json
from argparse import Namespace

import torch

from rllib_ina.cli.display import Terminal
from rllib_ina.cli.environment import encoders_from, environment_from
from rllib_ina.experiment import evaluate


def run(options: Namespace) -> None:
    torch.set_num_threads(1)
    figures = evaluate(
        options.checkpoint,
        size=options.team,
        episodes=options.episodes,
        seed=options.seed,
        max_episode_steps=options.max_episode_steps,
        encoders=encoders_from(options),
        **environment_from(options),
    )
    if options.json:
        print(json.dumps(figures))
    else:
        Terminal().show_scores([figures], options.max_episode_steps)
