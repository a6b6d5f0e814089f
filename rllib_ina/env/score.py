"""Scoring a trained team on fresh episodes, without Ray."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rllib_ina.data.rollout import Rollout
from rllib_ina.env.baselines import Play
from rllib_ina.env.check import check_resize
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler, is_batched
from rllib_ina.errors import InputError
from rllib_ina.inference.policy import act_together
from rllib_ina.inference.trained import TrainedTeam
from rllib_ina.spec.team import Team

FIRST_SEED = 2**31  # training draws its episodes' seeds from below this


def episode_seeds(episodes: int, seed: int) -> np.ndarray:
    return FIRST_SEED + np.random.default_rng(seed).integers(2**31, size=episodes)


def cast(trained: TrainedTeam, source: EnvFactory, size: int | None) -> tuple[Team, Play]:
    """The environment's team at `size`, and the trained team's way to play it.

    The saved team knows its own roles and layout, so the user need not give them again.
    """
    team = describe(replace(source, roles=trained.role_name, layout=None), size)
    if size and size != trained.team.size and team.agents == trained.team.agents:
        check_resize(source, trained.team, team)
    policies = [trained.policy_for(role.agents, role.observations.width) for role in team.roles]
    roles = []
    for role, policy in zip(team.roles, policies, strict=True):
        if role.action_space != policy.role.action_space:
            raise InputError(
                f"{role.agents[0]!r} acts in {role.action_space} here, and trained on "
                f"{policy.role.action_space}."
            )
        roles.append(replace(role, blocks=policy.role.blocks))
    team = replace(team, roles=tuple(roles))
    return team, partial(act_together, policies)


def newcomers(trained: TrainedTeam, team: Team) -> list[int]:
    """The places of the agents that never trained or, if there are none, that joined last."""
    joined = [trained.team.agents[place] for place in trained.origin.get("newcomers", ())]
    joined = [agent for agent in team.agents if agent not in trained.team.seats] or joined
    return [place for place, agent in enumerate(team.agents) if agent in joined]


def score(
    source: EnvFactory, size: int | None, team: Team, play: Play, episodes: int, seed: int = 0
) -> Rollout:
    with closing(source.make(size)) as env:
        worlds = min(episodes, 256 if is_batched(env, team) else 8)
    random = np.random.default_rng(seed)
    with closing(Sampler(source, size, team, worlds=worlds, random=random)) as sampler:
        return sampler.score(play, episode_seeds(episodes, seed))


def summary(played: Rollout, newcomers: Sequence[int] = ()) -> dict[str, Any]:
    """The figures of scored episodes. `newcomers` are places in the environment's order."""
    per_agent, episodes = played.returns.mean(1), len(played.returns)
    return {
        "episodes": episodes,
        "return_per_agent": float(per_agent.mean()),
        "standard_error": float(per_agent.std() / np.sqrt(max(1, episodes - 1))),
        "newcomer_return": float(played.returns[:, newcomers].mean()) if newcomers else None,
        "episode_length": float(played.lengths.mean()),
        "episode_length_deviation": float(played.lengths.std()),
        "terminated_share": float(played.terminated.mean()),
    }
