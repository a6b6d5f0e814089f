"""Using a saved team: finding its environment, scoring it and exporting it."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rllib_ina.env.baselines import random_play
from rllib_ina.env.copies import sharing_copies
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.probe import probed
from rllib_ina.env.score import newcomers, score, team_and_play, team_at
from rllib_ina.errors import InputError
from rllib_ina.experiment.budgets import budget
from rllib_ina.experiment.folder import Location, RunFolder, team_in
from rllib_ina.experiment.plan import check_seed
from rllib_ina.experiment.record import LATEST, Row
from rllib_ina.inference import files
from rllib_ina.inference.trained import TrainedTeam, load_team
from rllib_ina.spec.limits import MAX_EPISODE_STEPS
from rllib_ina.spec.sizes import Size, read_size


@sharing_copies()
def evaluate(
    path: Location,
    *,
    size: Size | None = None,
    episodes: int | None = None,
    seed: int = 0,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    **environment: Any,
) -> Row:
    """The figures of a saved team on fresh episodes. See `load_with_env` for `environment`."""
    check_seed(seed)
    trained, factory, size = load_with_env(path, size, **environment)
    episodes = episodes or budget(factory.env).episodes
    return score_team(trained, factory, size, episodes, seed, max_episode_steps)


def score_team(
    trained: TrainedTeam,
    factory: EnvFactory,
    size: Size | None,
    episodes: int,
    seed: int,
    max_episode_steps: int,
    beside_random: bool = True,
) -> Row:
    team, play = team_and_play(trained, factory, size)
    played = score(factory, size, team, play, episodes, seed, max_episode_steps)
    by_agent = played.by_agent([str(agent) for agent in team.agents])
    figures = played.summary(newcomers(trained, team))
    if beside_random:  # on the first of the same episodes
        play, count = random_play(team, np.random.default_rng(seed)), math.ceil(episodes / 5)
        played = score(factory, size, team, play, count, seed, max_episode_steps)
        figures["random_return"] = played.summary()["return_per_agent"]
    return {"size": team.size, "env_steps": trained.env_steps, **figures, "agent_returns": by_agent}


def load_with_env(
    path: Location,
    size: Size | None = None,
    env: Any = None,
    encoders: Any = None,
    **environment: Any,
) -> tuple[TrainedTeam, EnvFactory, Size | None]:
    """The saved team, the environment that it trained on, and the size to play.

    `env`, and `env_config` and `size_key` in `environment`, win over the team's own. A team's files
    may come from anyone, so the environment that they name is made only if it is a registered id.
    """
    trained, given = load_team(team_in(path), encoders=encoders), EnvFactory(env, **environment)
    origin = trained.origin
    for key, flag in {"env": "--env", "env_config": "--env-arg", "size_key": "--size-key"}.items():
        if key not in origin and not getattr(given, key):
            raise InputError(f"{path} lacks its {key}, which was not plain data. Give {flag}.")
    if not given.env and not EnvFactory(origin["env"]).is_registered():
        raise InputError(
            f"{path} names the environment {origin['env']!r}, which is no registered id, so making "
            "it would run code of the file's choosing. If you trust that name, give it with --env."
        )
    factory = replace(
        given,
        env=given.env or origin["env"],
        env_config={**origin.get("env_config", {}), **given.env_config},
        size_key=given.size_key or origin["size_key"],
    )
    size = (size := size or origin["size"]) and read_size(size)
    return trained, probed(factory, size), size


def export(
    path: Location,
    out: Location,
    *,
    onnx: bool = False,
    size: Size | None = None,
    encoders: Any = None,
    **environment: Any,
) -> Path:
    """Write the team at `path` alone into the folder `out`, with `onnx` as `team.onnx` too.

    With `size` or `environment`, it is first fitted to that team. See `load_with_env`.
    """
    out = Path(out).expanduser()
    if (out / files.DESCRIPTION).exists():
        raise InputError(f"{out} already holds a team. Choose another --out.")
    real = out.resolve()
    reserved = RunFolder(real.parent).exists() and re.fullmatch(
        rf"{LATEST}|team_[\dx_]+", real.name
    )
    if reserved or RunFolder(real).exists():
        raise InputError(
            f"{out} belongs to a run. Choose another --out, such as the folder export in the run."
        )
    if size or any(environment.values()):
        trained = team_at(*load_with_env(path, size, encoders=encoders, **environment))
    else:
        trained = load_team(team_in(path), encoders=encoders)
    with files.staged(out) as staging:
        trained.save(staging)
        if onnx:
            from rllib_ina.inference.onnx import export_onnx

            export_onnx(trained, staging / "team.onnx")
    return out
