"""A trained team on its own: it acts, saves and loads with neither Ray nor pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.torch import save_file

from rllib_ina.errors import InputError, nearest
from rllib_ina.inference import files
from rllib_ina.inference.policy import RolePolicy
from rllib_ina.inference.resizing import recast
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import AgentId, Team, stem

WEIGHTS = "team.safetensors"
_recast = lru_cache(maxsize=64)(recast)


class TrainedTeam:
    """`env_steps` is its lifetime of training, and `origin` says which environment that was."""

    def __init__(
        self, team: Team, policies: list[RolePolicy], env_steps: int, origin: dict[str, Any]
    ) -> None:
        self.team, self.policies, self.env_steps, self.origin = team, policies, env_steps, origin
        self._by_role = {policy.role.name: policy for policy in policies}

    @property
    def agent_ids(self) -> list[AgentId]:
        return list(self.team.agents)

    def act(self, observations: Any, infos: Any = None) -> Any:
        """{agent: action} for {agent: observation}, or a list of them for a list of worlds.

        `infos` is needed only where the environment puts its action masks there.
        """
        if isinstance(observations, Mapping):
            return self.act([observations], [infos])[0]
        infos = infos or [None] * len(observations)
        actions: list[dict[AgentId, Any]] = [dict.fromkeys(world) for world in observations]
        for policy in self._cast(observations):
            role, seen = policy.role, policy.role.blank(len(observations))
            seats = [
                (row, seat, agent)
                for row, world in enumerate(observations)
                for seat, agent in enumerate(role.agents)
                if agent in world
            ]
            for row, seat, agent in seats:
                with _blaming(agent):
                    info = (infos[row] or {}).get(agent)
                    role.write(seen, (row, seat), observations[row][agent], info, any_size=True)
            if not np.isfinite(seen["obs"]).all():
                agent = role.agents[np.argwhere(~np.isfinite(seen["obs"]))[0, 1]]
                raise InputError(f"Agent {agent!r} cannot act: its observation is not finite.")
            chosen = role.actions.to_env(policy.act(seen))
            for row, seat, agent in seats:
                actions[row][agent] = chosen[row, seat]
        return actions

    def role_name(self, agent: AgentId) -> str:
        """An agent's role. One that never trained has the role of those with ids like its own."""
        seats = self.team.seats
        if agent in seats:
            return self.team.roles[seats[agent][0]].name
        alike = {r for other, (r, _) in seats.items() if stem(other) == stem(agent)}
        if len(alike) != 1:
            raise InputError(f"The team has no role for {agent!r}.{nearest(agent, seats)}")
        return self.team.roles[alike.pop()].name

    def policy_for(self, agents: tuple[AgentId, ...], width: int) -> RolePolicy:
        """The policy for agents of one role, in these seats, who observe `width` numbers."""
        trained = self._by_role[self.role_name(agents[0])]
        if (agents, width) == (trained.role.agents, trained.role.width):
            return trained
        return _recast(trained, agents, width)

    def save(self, folder: Path) -> None:
        description = json.dumps(
            {
                "format_version": files.FORMAT_VERSION,
                "env_steps": self.env_steps,
                "origin": self.origin,
                "architecture": asdict(self.policies[0].architecture),
                "team": self.team.to_json(),
            },
            indent=1,
        )
        tensors = {
            f"{r}/{name}": policy.tensors[name].cpu()
            for r, policy in enumerate(self.policies)
            for name in ("average", "standard")
        }
        # The weights hold their own description too, so the two cannot come apart.
        save_file(tensors, folder / WEIGHTS, {"description": description})
        (folder / files.DESCRIPTION).write_text(description, encoding="utf-8")

    def _cast(self, worlds: list[Mapping]) -> Iterator[RolePolicy]:
        """A policy for each role that has agents in `worlds`."""
        seen = {agent: observation for world in worlds for agent, observation in world.items()}
        members: dict[str, list[AgentId]] = {}
        for agent in seen:
            members.setdefault(self.role_name(agent), []).append(agent)
        for name, agents in members.items():
            role = self._by_role[name].role
            with _blaming(agents[0]):
                width = len(role.observations.features(seen[agents[0]], any_size=True))
            strangers = tuple(agent for agent in agents if agent not in self.team.seats)
            yield self.policy_for(role.agents + strangers, width)


@contextmanager
def _blaming(agent: AgentId) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"Agent {agent!r} cannot act: {error}.") from None


def load_team(path: str | PathLike) -> TrainedTeam:
    """The team in a checkpoint or an export."""
    folder = Path(path).expanduser()
    if "architecture" not in files.read_description(folder):
        raise InputError(f"{folder} holds one of RLlib's own algorithms: use from_checkpoint.")
    with files.reading(folder / WEIGHTS), safe_open(folder / WEIGHTS, "pt") as weights:
        description = json.loads(weights.metadata()["description"])
        files.check_version(description, folder)
        team, choices = Team.from_json(description["team"]), description["architecture"]
        architecture = Architecture(**choices | {"fcnet_hiddens": tuple(choices["fcnet_hiddens"])})
        policies = [RolePolicy(role, architecture) for role in team.roles]
        for r, policy in enumerate(policies):
            policy.load(
                {name: weights.get_tensor(f"{r}/{name}") for name in ("average", "standard")}
            )
    return TrainedTeam(team, policies, description["env_steps"], description["origin"])
