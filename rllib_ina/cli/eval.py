"""`rllib-ina eval`."""

import json
from argparse import Namespace

import torch
from rich.console import Console

from rllib_ina.cli.budgets import budget
from rllib_ina.cli.display import score_table
from rllib_ina.cli.environment import load_with_factory
from rllib_ina.env.score import cast, newcomers, score, summary


def run(options: Namespace) -> None:
    torch.set_num_threads(1)
    trained, source, size = load_with_factory(options)
    team, play = cast(trained, source, size)
    played = score(
        source, size, team, play, options.episodes or budget(source.env).episodes, options.seed
    )
    row = {"size": team.size, "env_steps": trained.env_steps} | summary(
        played, newcomers(trained, team)
    )
    if options.json:
        by_agent = dict(zip(map(str, team.agents), played.returns.mean(0).tolist(), strict=True))
        print(json.dumps(row | {"agent_returns": by_agent}))
    else:
        Console().print(score_table([row]))
