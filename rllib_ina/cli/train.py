"""`rllib-ina train`."""

from argparse import Namespace
from typing import Any

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.cli.configs import make_config
from rllib_ina.cli.display import Terminal
from rllib_ina.cli.environment import (
    assignments_from,
    default_algorithm,
    factory_from,
    planned_teams,
    stage_configs,
)
from rllib_ina.env.copies import sharing_copies
from rllib_ina.experiment import Plan
from rllib_ina.experiment.folder import RunFolder, team_in
from rllib_ina.inference import files
from rllib_ina.spec.team import Team

RESOURCES = {
    "runners": "num_env_runners",
    "envs_per_runner": "num_envs_per_env_runner",
    "learners": "num_learners",
    "gpus_per_learner": "num_gpus_per_learner",
    "gpus_per_runner": "num_gpus_per_env_runner",
}


@sharing_copies()
def run(options: Namespace) -> None:
    factory = factory_from(options)
    teams = planned_teams(factory, options)
    algorithm = options.algo or _saved_algorithm(options) or _new_algorithm(teams, options.paper)
    flags = [(name, getattr(options, flag)) for flag, name in RESOURCES.items()]
    assignments = [(name, x) for name, x in flags if x is not None] + assignments_from(options)
    config = make_config(algorithm, options.paper, factory, assignments)
    if options.address:
        from rllib_ina.compat.ray import start_ray

        start_ray(options.address)
    train_and_show(config, algorithm + "+paper" * options.paper, options)


def _saved_algorithm(options: Namespace) -> str | None:
    """That of the run to resume, or of the team to start from."""
    kind = None
    if options.resume and options.out and RunFolder(options.out).exists():
        kind = RunFolder(options.out).read_record().algorithm
    elif options.start:
        kind = files.read_description(team_in(options.start)).get("origin", {}).get("algorithm")
    return next((name for name, x in ALGORITHMS.items() if x.path.endswith(f":{kind}")), None)


def _new_algorithm(teams: list[Team], paper: bool) -> str:
    """--paper alone means one of the two papers on growing teams."""
    if not paper:
        return default_algorithm(teams)
    return "team-dqn" if all(role.actions.choices for role in teams[0].roles) else "maddpg-ina"


def train_and_show(config: Any, method: str, options: Namespace) -> None:
    """`options` has --team, --steps, and the flags for runs and for scoring."""
    plan = Plan(
        config,
        options.team,
        options.steps,
        seed=options.seed,
        start=options.start,
        method=method,
        stage_configs=stage_configs(options),
        **scoring_from(options),
    )
    from rllib_ina.experiment import train

    with Terminal() as terminal:
        folder = train(plan, options.out, resume=options.resume, listener=terminal)
    terminal.show_scores(folder.final_rows(), plan.max_episode_steps)
    terminal.say(f"Checkpoints, logs and curve.png are in {folder.path}")


def scoring_from(options: Namespace) -> dict[str, Any]:
    """The arguments of a `Plan` that the user gave for scoring."""
    names = ("episodes", "evals", "eval_episodes", "max_episode_steps")
    return {name: x for name in names if (x := getattr(options, name)) is not None}
