"""`rllib-ina train`."""

from argparse import Namespace
from typing import Any

import rllib_ina
from rllib_ina.cli.environment import default_algorithm, factory_from
from rllib_ina.cli.main import ALGORITHMS
from rllib_ina.cli.plan import Plan, make_plan
from rllib_ina.env.describe import describe
from rllib_ina.errors import InputError

RESOURCES = {
    "runners": "num_env_runners",
    "envs_per_runner": "num_envs_per_env_runner",
    "learners": "num_learners",
    "gpus_per_learner": "num_gpus_per_learner",
    "gpus_per_runner": "num_gpus_per_env_runner",
}


def run(options: Namespace) -> int:
    plan = plan_from(options)
    from rllib_ina.cli.training import train
    from rllib_ina.rllib.startup import start_ray

    if options.address:
        start_ray(options.address)
    return train(plan)


def plan_from(options: Namespace) -> Plan:
    source = factory_from(options)
    team = describe(source, options.team[0] if options.team else None)
    algorithm = options.algo or default_algorithm(team)

    config = getattr(rllib_ina, ALGORITHMS[algorithm])()
    if options.paper:
        config.paper()
    config.environment(source.env, env_config=dict(source.env_config))
    config.team(size_key=source.size_key, layout=source.layout, roles=source.roles)
    config.torch_compile_learner = config.torch_compile_worker = None  # unless --set says
    flags = {name: getattr(options, flag, None) for flag, name in RESOURCES.items()}
    config.update_from_dict(
        {name: x for name, x in flags.items() if x is not None} | _nested(options.set)
    )
    if config.team_size is not None:
        raise InputError("Give the team's size with --team, not --set.")
    config.team(size=team.size if options.team else None)
    method = algorithm + "+paper" * options.paper
    return make_plan(config, method, options.team or [team.size], options.steps, options)


def _nested(assignments: list[tuple[str, Any]]) -> dict[str, Any]:
    """`replay_buffer_config.capacity=5000` sets one entry of a dict."""
    settings: dict[str, Any] = {}
    for key, value in assignments:
        name, _, entry = key.replace("-", "_").partition(".")
        settings[name] = settings.get(name, {}) | {entry: value} if entry else value
    return settings
