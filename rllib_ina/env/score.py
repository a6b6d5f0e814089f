"""Scoring a trained team on fresh episodes, without Ray."""

from dataclasses import replace
from functools import partial

import numpy as np

from rllib_ina.data.episodes import Episodes
from rllib_ina.env.baselines import Play
from rllib_ina.env.check import check_resize
from rllib_ina.env.copies import borrowed, sharing_copies
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler, episode_seeds, is_batched
from rllib_ina.errors import InputError
from rllib_ina.inference import files
from rllib_ina.inference.trained import TrainedTeam, playing_policies
from rllib_ina.nn.policy import act_together
from rllib_ina.spec.limits import MAX_EPISODE_STEPS
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.team import AgentId, Team

NUMBERS_AT_ONCE = 2**18  # observed by all the envs of a step, which bounds the networks' memory


def team_and_play(
    trained: TrainedTeam, factory: EnvFactory, size: Size | None
) -> tuple[Team, Play]:
    fitted = team_at(trained, factory, size)
    return fitted.team, partial(act_together, fitted.policies)


def team_at(trained: TrainedTeam, factory: EnvFactory, size: Size | None) -> TrainedTeam:
    """The trained team, fitted to the environment's team at `size`.

    The saved team knows its own roles and layout, so the user need not give them again.
    """
    fixed = factory.fixed_roles or {}

    def role_of(agent: AgentId) -> str:
        return own if (own := factory.role_of(agent)) in fixed else trained.role_name(agent)

    team = describe(replace(factory, roles=role_of, layout=None), size)
    if size and size != trained.team.size and team.agents == trained.team.agents:
        check_resize(factory, trained.team, team)
    policies = [trained.policy_for(role, team.size) for role in team.roles]
    roles = []
    for role, policy in zip(team.roles, policies, strict=True):
        if not role.actions.matches(policy.role.actions):
            raise InputError(
                f"{role.agents[0]!r} acts in {role.action_space} here, and trained on "
                f"{policy.role.action_space}."
            )
        roles.append(replace(role, blocks=policy.role.blocks))
    team = replace(team, roles=tuple(roles))
    origin = trained.origin | {"size": size, "newcomers": newcomers(trained, team)}
    if "env_config" in origin and files.fits_json(factory.env_config):
        origin["env_config"] = dict(factory.env_config)
    architecture = policies[0].network.architecture
    policies = playing_policies(team, architecture, [policy.arrays() for policy in policies])
    return TrainedTeam(team, policies, trained.env_steps, origin)


def newcomers(trained: TrainedTeam, team: Team) -> list[int]:
    """The positions of the agents that never trained or, if there are none, that joined last."""
    joined = [trained.team.agents[position] for position in trained.origin.get("newcomers", ())]
    joined = [agent for agent in team.agents if agent not in trained.team.index_of] or joined
    return [position for position, agent in enumerate(team.agents) if agent in joined]


@sharing_copies()
def score(
    factory: EnvFactory,
    size: Size | None,
    team: Team,
    play: Play,
    episodes: int,
    seed: int = 0,
    max_episode_steps: int = MAX_EPISODE_STEPS,
) -> Episodes:
    with borrowed(factory, size) as copy:
        most = 256 if is_batched(copy.parallel, team) else 1 if factory.is_heavy else 8
    observed = sum(len(r.agents) * (r.width + r.observations.pixel_count) for r in team.roles)
    count = min(episodes, most, max(1, NUMBERS_AT_ONCE // max(1, observed)))
    random = np.random.default_rng(seed)
    with Sampler(factory, size, team, num_envs=count, random=random).lent() as sampler:
        return sampler.score(play, episode_seeds(episodes, seed), max_episode_steps)
