"""Trying each growth on untrained modules and connectors, to refuse what cannot be widened."""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.vector.sync_vector_multi_agent_env import SyncVectorMultiAgentEnv

from rllib_ina.env.check import check_resize
from rllib_ina.env.describe import describe
from rllib_ina.errors import InputError
from rllib_ina.rllib.growable.env import make_env
from rllib_ina.rllib.growable.widening import Misfit, Widening, inherit_connector, role_of, shapes
from rllib_ina.rllib.growth import factory_of
from rllib_ina.spec.sizes import label, read_size, shifted
from rllib_ina.spec.team import AgentId, Team

ROWS = 32


class Assembly:
    """The connectors and the module specs that a config has for one team."""

    def __init__(self, config: Any, team: Team) -> None:
        config = config.copy(copy_frozen=False)
        config.env_config = config.env_config if team.env_config is None else team.env_config
        config.fit(team)
        size = team.size if config._has_resized or config.team_size else None
        self.team, self.module_of = team, config.module_of
        with closing(
            SyncVectorMultiAgentEnv([lambda: make_env(factory_of(config), size, team)])
        ) as env:
            own = (env.single_observation_space, env.single_action_space)
            known = {INPUT_ENV_SPACES: own, INPUT_ENV_SINGLE_SPACES: own}
            self.to_module = to_module = config.build_env_to_module_connector(env, known)
            self.connectors = [*to_module, *config.build_module_to_env_connector(env, known)]
        known |= {m: (x, to_module.action_space[m]) for m, x in to_module.observation_space.items()}
        self.specs = config.get_multi_rl_module_spec(spaces=known).rl_module_specs


def rehearse(config: Any, teams: list[Team]) -> None:
    """Raise `InputError` unless each team's modules and connectors carry over to the next."""
    if config._fitted_size is None and len(teams) == 1:
        teams = [*teams, *_neighbour(config, teams[0])]
    elif config._team is not None and config._team != teams[0]:
        teams = [config._team, *teams]
    if len(teams) == 1:
        return
    config = config.copy(copy_frozen=False)
    config.fit(teams[0])
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        for old, new in pairwise(Assembly(config, team) for team in teams):
            try:
                _check_actions(old.team, new.team)
                _check_connector_states(old, new)
                _check_modules(old, new)
            except Misfit as error:
                raise InputError(
                    f"From size {label(old.team.size)} to {label(new.team.size)}, {error}"
                ) from error


def _check_actions(old: Team, new: Team) -> None:
    for role in new.roles:
        if (was := old.role_named(role.name)) and not was.actions.matches(role.actions):
            raise Misfit(
                f"{role.agents[0]!r}'s action space changes from {was.action_space} to "
                f"{role.action_space}. Use MAPPO, Team DQN or MADDPG-INA, whose actions can grow."
            )


def _neighbour(config: Any, team: Team) -> list[Team]:
    """Without a schedule, the nearest size that works stands in for the sizes to come."""
    factory = factory_of(config)
    for step in (1, 2, -1, -2):
        try:
            other = describe(factory, read_size(shifted(team.size, step)))
            check_resize(factory, team, other)
            _check_actions(team, other)
            config.copy(copy_frozen=False).fit(other)
        except Exception:  # the environment and the mapping need not offer every size
            continue
        return [other]
    return []


def _check_connector_states(old: Assembly, new: Assembly) -> None:
    for before, after in zip(old.connectors, new.connectors, strict=True):
        fresh = after.get_state()
        try:
            state = inherit_connector(before.get_state(), fresh, old.team, new.team, {})
            if shapes(state) != shapes(fresh):
                raise Misfit("its shape depends on the team's size")
        except Misfit as error:
            raise Misfit(
                f"the state of the connector {type(after).__name__} cannot be widened: {error}."
            ) from error


def _check_modules(old: Assembly, new: Assembly) -> None:
    widenings: dict[str, Widening] = {}
    for agent in (agent for agent in old.team.agents if agent in new.team.index_of):
        module = new.module_of[agent]
        widening = Widening.between(role_of(old.team, agent), role_of(new.team, agent))
        before, after = old.specs[module], new.specs[module]
        if len(widening.old) == len(widening.new) and widening.old != widening.new:
            raise Misfit(f"{agent!r}'s observation changes its layout but not its width.")
        if before.observation_space == after.observation_space:
            continue
        if module in widenings:
            if not _same_moves(widenings[module], widening):
                raise Misfit(f"the module {module!r} serves roles whose layouts grow differently.")
            continue
        widenings[module] = widening
        for assembly, width in ((old, len(widening.old)), (new, len(widening.new))):
            _check_columns_kept(assembly, agent, width)
        try:
            _try_widening(before.build(), after.build(), widening)
        except Misfit as error:
            raise Misfit(
                f"the module {module!r} ({after.module_class.__name__}) cannot be widened: "
                f"{error}. Only linear layers may read the observation, unless it keeps its size."
            ) from error


def _same_moves(one: Widening, other: Widening) -> bool:
    first, second = (w.apply(np.arange(1, len(w.old) + 1)) for w in (one, other))
    return np.array_equal(first, second)


def _check_columns_kept(assembly: Assembly, agent: AgentId, width: int) -> None:
    """The layout describes the module's input only if no connector adds or drops columns."""
    for connector in assembly.to_module:
        output = connector.observation_space.spaces.get(agent)
        given = connector.input_observation_space.spaces.get(agent)
        if output is None or given is None:  # from here on, spaces are by module
            return
        flattens = isinstance(connector, FlattenObservations)
        if spaces.flatdim(output) != width or not (flattens or output.shape == given.shape):
            raise Misfit(
                f"the connector {type(connector).__name__} reshapes an observation that grows, so "
                "the layout no longer says where its columns are. Do this in the environment, "
                "and describe the result in the layout."
            )


def _try_widening(old: Any, new: Any, widening: Widening) -> None:
    if not isinstance(old.observation_space, spaces.Box):
        raise Misfit(f"it reads a {type(old.observation_space).__name__}, with no flattening")
    for parameter in old.parameters() if isinstance(old, torch.nn.Module) else ():
        parameter.add_(torch.randn_like(parameter), alpha=0.05)  # zero layers would hide faults
    new.set_state(widening.weights(old.get_state(), new.get_state()))
    if not new.get_state():
        return  # a scripted policy has nothing to carry over
    obs = np.random.default_rng(0).uniform(-1, 1, (ROWS, len(widening.new))).astype(np.float32)
    narrowed = Widening(widening.new, widening.old).apply(obs)
    try:
        pairs = list(zip(_outputs(old, narrowed), _outputs(new, obs), strict=True))
    except Exception as error:
        raise Misfit(f"it fails when tried on observations alone ({error!r})") from error
    for before, after in pairs:
        if before.shape != after.shape or not np.allclose(before, after, 1e-3, 1e-3):
            raise Misfit("its outputs change when new columns get zero weights")


def _outputs(module: Any, observations: np.ndarray) -> Iterator[np.ndarray]:
    module.eval()
    rows = (ROWS, 1) if module.is_stateful() else (ROWS,)
    batch = {
        Columns.OBS: torch.tensor(observations).reshape(*rows, *module.observation_space.shape)
    }
    if module.is_stateful():
        batch[Columns.STATE_IN] = tree.map_structure(
            lambda x: torch.stack([torch.as_tensor(x)] * ROWS), module.get_initial_state()
        )
    heads = [module.forward_inference]
    if isinstance(module, ValueFunctionAPI):
        heads.append(module.compute_values)
    if isinstance(module, QNetAPI):
        shape = (*rows, *module.action_space.shape)
        batch[Columns.ACTIONS] = torch.linspace(-1, 1, math.prod(shape)).reshape(shape)
        heads.append(module.compute_q_values)
    for head in heads:
        torch.default_generator.manual_seed(0)  # some modules sample their actions
        yield from map(np.asarray, tree.flatten(head(dict(batch))))
