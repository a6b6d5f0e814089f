"""What a team carries through a growth, under any rule: weights, teachers and their advice."""

from collections.abc import Mapping
from typing import Any

import torch
import tree
from torch import Tensor

from rllib_ina.data.buffer import Transitions
from rllib_ina.data.normalizers import Normalizer
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Models
from rllib_ina.nn.policy import Policy
from rllib_ina.rules.rule import Rule
from rllib_ina.spec.team import AgentId
from rllib_ina.transfer.champion import Champion
from rllib_ina.transfer.inheritance import inherit_model, inherit_normalizer, ranked

FADED = 8  # half-lives, after which advice has no weight


class Transfer:
    """It works on a trainer's own models, policies and normalizers."""

    def __init__(
        self, rule: Rule, models: Models, policies: list[Policy], normalizers: list[Normalizer]
    ) -> None:
        self.rule, self.models, self.normalizers = rule, models, normalizers
        self.policies = policies
        self.students: list[list[int]] = [[] for _ in models]  # agent indices, by role
        self.champion: Any = None  # a `Champion`, where one teaches or plays
        self.guarded = False  # the champion plays, and not the learner
        self.half_lives = 0.0  # of advice

    @property
    def advises(self) -> bool:
        return bool(self.rule.settings.advice_weight) and any(self.students)

    @property
    def weight(self) -> float:
        """β as it stands now."""
        is_given = any(self.students) and self.half_lives < FADED
        return self.rule.settings.advice_weight * 0.5**self.half_lives * is_given

    def inherit(self, old: Transfer, returns: Mapping[AgentId, float]) -> None:
        """Take on all that `old` knows: its champion's as the champion, and its learner's.

        Agents are matched by id and roles by name. `returns` say which agent is best.
        """
        self._inherit(old, old.champion.models if old.guarded else old.models, returns)
        self._hold()
        if old.guarded:
            self._inherit(old, old.models, returns)

    def _inherit(self, old: Transfer, models: Models, returns: Mapping[AgentId, float]) -> None:
        """A role that is new keeps its random start."""
        team, old_team, settings = self.rule.team, old.rule.team, self.rule.settings
        for r, role in enumerate(team.roles):
            if (before := old_team.role_named(role.name)) is None:
                continue
            was, best_first = old_team.roles.index(before), ranked(before, returns)
            for name, model in self.models[r].items():
                clone = settings.newcomers == "clone"
                inherit_model(model, models[was][name], best_first, clone)
            newcomers = [i for i, agent in enumerate(role.agents) if agent not in before.agents]
            sources = before.indices_for(role.agents, best_first[:1])
            if settings.sharing == "policy":  # one network: the old team advises every agent
                self.students[r], sources = list(range(len(role.agents))), [0]
            elif len(newcomers) < len(role.agents):
                self.students[r] = newcomers
            inherit_normalizer(self.normalizers[r], old.normalizers[was], sources)
        if team.state and old_team.state:
            inherit_normalizer(self.normalizers[-1], old.normalizers[-1], [0])

    def teach_itself(self) -> None:
        """Let shared policies, as they are now, advise themselves while new critics learn."""
        if self.rule.settings.sharing == "policy":
            self.students = [list(range(len(role.agents))) for role in self.rule.team.roles]
        self._hold()

    def advise(self, rows: Transitions, obs: list[Features]) -> None:
        """Add to `rows` the proposal that its own teacher values most (equations 15 and 16)."""
        teachers = self.champion.models if self.rule.settings.frozen_teachers else self.models
        actions = [role["action"].transpose(0, 1) for role in rows[: len(self.models)]]
        for r, students in enumerate(self.students):
            if not students:
                continue
            copies = range(self.models[r]["policy"].network.copies)
            offers = [
                self.rule.propose(teachers, r, slice(copy, copy + 1), obs, actions)
                for copy in [copy for copy in copies if copy not in students] or [0]
            ]
            proposals, values = (torch.stack(part) for part in zip(*offers, strict=True))
            value, best = values.max(0, keepdim=True)
            rows[r]["advised_action"] = proposals.take_along_dim(best, 0)[0].transpose(0, 1)
            rows[r]["advised_value"] = value[0].transpose(0, 1)
            rows[r]["advised"] = torch.ones_like(rows[r]["advised_value"])

    def get_state(self) -> dict[str, Any]:
        state = {"students": self.students, "half_lives": self.half_lives, "guarded": self.guarded}
        return state | self._champion_tensors()

    def set_state(self, state: dict[str, Any]) -> None:
        """Call once the models are restored. Advice that is new gets them as its teachers."""
        self.students, self.half_lives = state["students"], state["half_lives"]
        self.guarded = state["guarded"] and bool(self.rule.settings.judging_share)
        self.champion = None
        if state["teachers"] or self.advises:
            self.champion = Champion(self.models, self.policies)
        for name, own in self._champion_tensors().items():
            if state[name]:
                tree.map_structure(Tensor.copy_, own, state[name])

    def _hold(self) -> None:
        self.guarded = bool(self.rule.settings.judging_share)
        if self.guarded or self.advises:
            self.champion = Champion(self.models, self.policies)

    def _champion_tensors(self) -> dict[str, Any]:
        if not (champion := self.champion):
            return {"teachers": [], "obs_units": []}
        return {
            "teachers": [{name: m.tensors for name, m in role.items()} for role in champion.models],
            "obs_units": [policy.tensors["obs_units"] for policy in champion.policies],
        }
