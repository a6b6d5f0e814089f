"""A trained team on its own: it acts, saves and loads with neither Ray nor pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from operator import mul
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save as serialize

from rllib_ina import format1
from rllib_ina.errors import InputError, nearest
from rllib_ina.inference import files
from rllib_ina.inference.resizing import counts_in, fitted_blocks, resized
from rllib_ina.nn.networks import PolicyNetwork
from rllib_ina.nn.policy import Policy
from rllib_ina.nn.stack import row_width
from rllib_ina.spec.layout import Blocks
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.sizes import Size, numbers
from rllib_ina.spec.team import AgentId, Arrays, Role, Team, stem

WEIGHTS = "team.safetensors"
SAVED = ("average", "obs_units", "value_shift", "value_scale", "temperature")
_resized = lru_cache(maxsize=64)(resized)


class TrainedTeam:
    """`env_steps` is its lifetime of training, and `origin` says which environment that was."""

    def __init__(
        self, team: Team, policies: list[Policy], env_steps: int, origin: dict[str, Any]
    ) -> None:
        self.team, self.policies, self.env_steps, self.origin = team, policies, env_steps, origin
        if not all(x.isfinite().all() for policy in policies for x in policy.tensors.values()):
            raise InputError(
                "The team's weights hold NaN or infinity, so it cannot play or be saved."
            )
        self._by_role = {policy.role.name: policy for policy in policies}
        self._memory: dict[tuple[int, AgentId], np.ndarray] = {}  # by env and agent
        self._random: np.random.Generator | None = None  # of a stand-in

    def reset(self, env: int | None = None) -> None:
        """Forget the episode, in all envs or in one of those that `act` gets in a list."""
        self._memory = {key: x for key, x in self._memory.items() if env not in (None, key[0])}

    def stand_in(self, random: np.random.Generator) -> TrainedTeam:
        """The team for one episode of a fixed role. With one role, it plays any agent."""
        other = copy(self)
        other._memory, other._random = {}, random
        return other

    @property
    def agent_ids(self) -> list[AgentId]:
        return list(self.team.agents)

    @property
    def drawing_roles(self) -> list[str]:
        """The roles that draw their actions, since that scored better than greedy play."""
        return [name for name, own in self._by_role.items() if own.tensors["temperature"].any()]

    def act(self, observations: Any, infos: Any = None) -> Any:
        """{agent: action} for {agent: observation}, or a list of them for a list of envs.

        `infos` is needed only where the environment puts its action masks there.
        """
        if isinstance(observations, Mapping):
            return self.act([observations], [infos])[0]
        infos = infos or [None] * len(observations)
        actions: list[dict[AgentId, Any]] = [dict.fromkeys(env) for env in observations]
        for policy in self._policies_for(observations, infos):
            role, obs = policy.role, policy.role.blank(len(observations))
            entries = [
                (row, index, agent)
                for row, env in enumerate(observations)
                for index, agent in enumerate(role.agents)
                if agent in env
            ]
            for row, index, agent in entries:
                with _blaming(agent):
                    info = (infos[row] or {}).get(agent)
                    role.write(obs, (row, index), observations[row][agent], info, any_size=True)
            if not np.isfinite(obs["obs"]).all():
                agent = role.agents[np.argwhere(~np.isfinite(obs["obs"]))[0, 1]]
                raise InputError(f"Agent {agent!r} cannot act: its observation is not finite.")
            policy.random = self._random or policy.random
            chosen = role.actions.to_env(self._recalling(policy, obs, entries)["action"])
            for row, index, agent in entries:
                actions[row][agent] = chosen[row, index]
        return actions

    def role_name(self, agent: AgentId) -> str:
        """An agent's role. One that never trained has the role of those with ids like its own."""
        known = self.team.index_of
        if agent in known:
            return self.team.roles[known[agent][0]].name
        alike = {r for other, (r, _) in known.items() if stem(other) == stem(agent)}
        if len(self.policies) == 1 and (self.team.has_fresh_ids or self._random):
            return self.team.roles[0].name
        if len(alike) != 1:
            hint = nearest(agent, known) or " If its role was fixed, say who plays it."
            raise InputError(f"The team has no role for {agent!r}.{hint}")
        return self.team.roles[alike.pop()].name

    def policy_for(self, role: Role, size: Size) -> Policy:
        """The policy for a role of the environment at `size`, whose layout may be unknown."""
        trained, width = self._by_role[self.role_name(role.agents[0])], role.observations.width
        steps = [
            new - old for new, old in zip(numbers(size), numbers(self.team.size), strict=False)
        ]
        counts = {
            block.name: block.count + sum(map(mul, block.per_size, steps, strict=False))
            for block in trained.role.blocks
            if block.count is not None
        }
        counts |= {block.name: block.count for block in role.blocks if block.count is not None}
        options = role.actions.width if trained.role.option_set else None
        with _blaming(role.agents[0]):
            if sum(b.features * counts.get(b.name, 1) for b in trained.role.blocks) != width:
                counts = {}
            blocks = fitted_blocks(trained.role, width, counts, options)
            return _fitted(trained, role.agents, blocks, options)

    def save(self, folder: Path) -> None:
        description = json.dumps(
            {
                "format_version": files.FORMAT_VERSION,
                "env_steps": self.env_steps,
                "origin": self.origin,
                "architecture": self.policies[0].network.architecture.as_data(),
                "team": self.team.to_json(),
            },
            indent=1,
        )
        arrays = {
            f"{r}/{name}": array
            for r, policy in enumerate(self.policies)
            for name, array in policy.arrays().items()
            if name in SAVED
        }
        # The weights hold their own description too, so the two cannot come apart.
        (folder / WEIGHTS).write_bytes(serialize(arrays, {"description": description}))
        (folder / files.DESCRIPTION).write_text(description, encoding="utf-8")

    def _recalling(
        self, policy: Policy, obs: Arrays, entries: list[tuple[int, int, Any]]
    ) -> Arrays:
        if "memory" not in (obs := policy.with_memory(obs)):
            return policy.act(obs)
        for row, index, agent in entries:
            obs["memory"][row, index] = self._memory.get((row, agent), 0)
        acted = policy.act(obs)
        self._memory |= {(row, a): acted["next_memory"][row, index] for row, index, a in entries}
        return acted

    def _policies_for(self, envs: list[Mapping], infos: list[Any]) -> Iterator[Policy]:
        """A policy for each role that has agents in `envs`."""
        latest = {agent: observation for env in envs for agent, observation in env.items()}
        members: dict[str, list[AgentId]] = {}
        for agent in latest:
            members.setdefault(self.role_name(agent), []).append(agent)
        for name, agents in members.items():
            trained, observation = self._by_role[name], latest[agents[0]]
            role = trained.role
            unseen = tuple(agent for agent in agents if agent not in self.team.index_of)
            with _blaming(agents[0]):
                width = len(role.observations.features(observation, any_size=True))
                info = next((x[agents[0]] for x in infos if x and agents[0] in x), None)
                counts, options = counts_in(role, observation, info)
                blocks = fitted_blocks(role, width, counts, options)
                policy = _fitted(trained, role.agents + unseen, blocks, options)
            yield policy


def _fitted(
    trained: Policy, agents: tuple[AgentId, ...], blocks: Blocks, options: int | None
) -> Policy:
    role = trained.role
    is_same = (agents, blocks) == (role.agents, role.blocks) and options in (
        None,
        role.actions.width,
    )
    return trained if is_same else _resized(trained, agents, blocks, options)


def playing_policies(team: Team, architecture: Architecture, arrays: list[Arrays]) -> list[Policy]:
    """Policies for each role's arrays, less the parameters that only a rule needs."""
    policies = [Policy(PolicyNetwork(role, architecture)) for role in team.roles]
    for policy, own in zip(policies, arrays, strict=True):
        weights = own["average"][:, : policy.tensors["average"].shape[1]]
        policy.load({**own, "average": weights, "online": weights})
    return policies


@contextmanager
def _blaming(agent: AgentId) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"Agent {agent!r} cannot act: {error}.") from None


def load_team(
    path: str | PathLike, *, greedy: bool = False, encoders: Mapping[str, Any] | None = None
) -> TrainedTeam:
    """The team in a checkpoint or an export. If `greedy`, no role draws its actions.

    Its files name no code, so a team that has your own `encoders` needs them again.
    """
    folder = Path(path).expanduser()
    if "architecture" not in files.read_description(folder):
        raise InputError(f"{folder} holds one of RLlib's own algorithms: use from_checkpoint.")
    with files.reading(folder / WEIGHTS), safe_open(folder / WEIGHTS, "np") as weights:
        description = json.loads(weights.metadata()["description"])
        arrays = {name: weights.get_tensor(name) for name in weights.keys()}  # noqa: SIM118
        if files.version_of(description, folder) == 1:
            format1.upgrade_export(description, arrays)
        team, choices = Team.from_json(description["team"]), description["architecture"]
        if (needed := choices.get("encoders") or []) != sorted(encoders or ()):
            raise InputError(
                f"{folder} has encoders of your own for {needed or 'nothing'}. Give just those, "
                "with encoders= or --encoders."
            )
        choices |= {"fcnet_hiddens": tuple(choices["fcnet_hiddens"]), "encoders": encoders}
        architecture = Architecture(**choices)
        by_role = [{name: arrays[f"{r}/{name}"] for name in SAVED} for r in range(len(team.roles))]
        for own in by_role if greedy else ():
            own["temperature"] = np.zeros_like(own["temperature"])
        widths = [row_width(PolicyNetwork(role, architecture).layers) for role in team.roles]
        if encoders and widths != [own["average"].shape[1] for own in by_role]:
            raise InputError(f"These encoders have other weights than those in {folder}.")
        policies = playing_policies(team, architecture, by_role)
    return TrainedTeam(team, policies, description["env_steps"], description["origin"])
