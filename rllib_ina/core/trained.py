"""A trained team on its own: it acts, saves and loads with neither Ray nor pickle."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.torch import save_file

from rllib_ina.core import files
from rllib_ina.core.errors import InputError, nearest
from rllib_ina.core.networks import IDENTITY
from rllib_ina.core.policy import RolePolicy
from rllib_ina.core.settings import Architecture
from rllib_ina.core.sight import is_pooled
from rllib_ina.core.stack import views, widen
from rllib_ina.core.team import AgentId, Role, Team, stem

WEIGHTS = "team.safetensors"
KEPT_SHAPES = 64  # policies kept for teams of other sizes


class TrainedTeam:
    """`env_steps` is its lifetime of training, and `origin` says which environment that was."""

    def __init__(
        self, team: Team, policies: list[RolePolicy], env_steps: int, origin: dict[str, Any]
    ) -> None:
        self.team, self.policies, self.env_steps, self.origin = team, policies, env_steps, origin
        self._recast: dict[tuple, RolePolicy] = {}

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
        for policy, agents in self._cast(observations):
            role, seen = policy.role, policy.role.blank(len(observations))
            seats = [
                (row, seat, agent)
                for seat, agent in enumerate(role.agents)
                if agent in agents
                for row, world in enumerate(observations)
                if agent in world
            ]
            for row, seat, agent in seats:
                try:
                    info = (infos[row] or {}).get(agent)
                    role.write(seen, (row, seat), observations[row][agent], info, any_size=True)
                except InputError as error:
                    raise InputError(f"Agent {agent!r} cannot act: {error}.") from None
            if not np.isfinite(seen["obs"]).all():
                agent = role.agents[np.argwhere(~np.isfinite(seen["obs"]))[0, 1]]
                raise InputError(f"Agent {agent!r} cannot act: its observation is not finite.")
            chosen = role.actions.to_env(policy.act(seen))
            for row, seat, agent in seats:
                actions[row][agent] = chosen[row, seat]
        return actions

    def policies_for(self, team: Team) -> list[RolePolicy]:
        """The policies for each role of a team, which may be of a size that never trained."""
        own = {policy.role.name: policy for policy in self.policies}
        for role in team.roles:
            if role.name not in own or role.action_space != own[role.name].role.action_space:
                raise InputError(
                    f"The team never trained for {role.agents[0]!r}'s role or actions."
                )
        return [self._policy_as(own[role.name], role) for role in team.roles]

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

    def _cast(self, worlds: list[Mapping]) -> list[tuple[RolePolicy, dict[AgentId, Any]]]:
        """Sort the agents into roles, and find the policy that fits each role's observations."""
        members: dict[int, dict[AgentId, Any]] = {}
        for world in worlds:
            for agent, observation in world.items():
                members.setdefault(self._role_of(agent), {})[agent] = observation
        cast = []
        for r, agents in members.items():
            policy, (first, observation) = self.policies[r], next(iter(agents.items()))
            role = policy.role
            try:
                extra = len(role.observations.features(observation, any_size=True)) - role.width
            except InputError as error:
                raise InputError(f"Agent {first!r} cannot act: {error}.") from None
            strangers = tuple(agent for agent in agents if agent not in self.team.seats)
            if extra or strangers:
                step = sum(block.per_size * block.features for block in role.blocks)
                if extra and (not step or extra % step):
                    raise InputError(
                        f"Agent {first!r} cannot act: its observation has {role.width + extra} "
                        f"numbers, which fits no team size. It trained on {role.width}."
                    )
                blocks = tuple(block.grown(extra // (step or 1)) for block in role.blocks)
                role = replace(role, agents=role.agents + strangers, blocks=blocks)
                policy = self._policy_as(policy, role)
            cast.append((policy, agents))
        return cast

    def _role_of(self, agent: AgentId) -> int:
        if agent in self.team.seats:
            return self.team.seats[agent][0]
        alike = {r for other, (r, _) in self.team.seats.items() if stem(other) == stem(agent)}
        if len(alike) != 1:
            raise InputError(
                f"The team has no role for {agent!r}.{nearest(agent, self.team.agents)}"
            )
        return alike.pop()

    def _policy_as(self, trained: RolePolicy, role: Role) -> RolePolicy:
        """A trained policy for other agents and entity counts. Strangers take after it in turn."""
        was, architecture = trained.role, trained.architecture
        if (role.agents, role.blocks) == (was.agents, was.blocks):
            return trained
        if (key := (role.name, role.agents, role.blocks)) in self._recast:
            return self._recast[key]
        shapes = [
            [(b.name, b.features if is_pooled(b, architecture) else b.width) for b in each.blocks]
            for each in (was, role)
        ]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"{role.agents[0]!r} observes {role.width} numbers and trained on {was.width}. "
                'Only networks="pooled" with a layout of sets plays a size that it never trained on.'
            )
        policy = RolePolicy(role, architecture)
        models = cycle(range(len(was.agents)))
        seats = [was.agents.index(a) if a in was.agents else next(models) for a in role.agents]
        known, own = trained.tensors["average"], policy.tensors["average"]
        if trained.network.shared:
            own.copy_(widen(known, trained.network.layers, policy.network.layers, own))
            views(policy.network.layers, own)[IDENTITY][0][:] = trained.average[IDENTITY][0][
                :, seats
            ]
        else:
            own.copy_(known[seats])
        widths = [[block.width for block in each.blocks] for each in (was, role)]
        parts = (
            p.tensors["standard"].split(w, 1)
            for p, w in zip((trained, policy), widths, strict=True)
        )
        for block, old, new in zip(role.blocks, *parts, strict=True):
            if old.numel() and new.numel():
                new.copy_(old[:, : block.features].repeat(1, block.count or 1))
        if len(self._recast) >= KEPT_SHAPES:
            self._recast.clear()
        return self._recast.setdefault(key, policy)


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
