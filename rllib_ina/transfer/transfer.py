"""What a team carries through a growth, under any rule: weights, teachers and their advice."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from rllib_ina.data.buffer import Transitions
from rllib_ina.data.normalizers import Normalizer
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Model, Models
from rllib_ina.rules.rule import Rule
from rllib_ina.spec.team import AgentId
from rllib_ina.transfer.fading import Fading
from rllib_ina.transfer.inheritance import inherit_model, inherit_normalizer, ranked


class Transfer:
    """It works on a trainer's own models and normalizers."""

    def __init__(self, rule: Rule, models: Models, normalizers: list[Normalizer]) -> None:
        self.rule, self.models, self.normalizers = rule, models, normalizers
        self.students: list[list[int]] = [[] for _ in models]  # agent indices, by role
        self.frozen_teachers: Models = []  # without them, the live models advise
        self.fading = Fading()

    @property
    def advises(self) -> bool:
        return bool(self.rule.settings.advice_weight) and any(self.students)

    @property
    def weight(self) -> float:
        """β as it stands now."""
        return self.rule.settings.advice_weight * self.fading.share * any(self.students)

    def inherit(self, old: Transfer, returns: Mapping[AgentId, float]) -> None:
        """Take on all that `old` knows. A role that is new keeps its random start.

        Agents are matched by id and roles by name. `returns` say which agent is best.
        """
        team, old_team, settings = self.rule.team, old.rule.team, self.rule.settings
        for r, role in enumerate(team.roles):
            if (before := old_team.role_named(role.name)) is None:
                continue
            was, best_first = old_team.roles.index(before), ranked(before, returns)
            for name, model in self.models[r].items():
                clone = settings.newcomers == "clone"
                inherit_model(model, old.models[was][name], best_first, clone)
            newcomers = [i for i, agent in enumerate(role.agents) if agent not in before.agents]
            sources = before.indices_for(role.agents, best_first[:1])
            if settings.sharing == "policy":  # one network: the old team advises every agent
                self.students[r], sources = list(range(len(role.agents))), [0]
            elif len(newcomers) < len(role.agents):
                self.students[r] = newcomers
            inherit_normalizer(self.normalizers[r], old.normalizers[was], sources)
        if team.state and old_team.state:
            inherit_normalizer(self.normalizers[-1], old.normalizers[-1], [0])
        self._freeze_teachers()

    def teach_itself(self) -> None:
        """Let shared policies, as they are now, advise themselves while new critics learn."""
        if self.rule.settings.sharing == "policy":
            self.students = [list(range(len(role.agents))) for role in self.rule.team.roles]
            self._freeze_teachers()

    def advise(self, rows: Transitions, obs: list[Features]) -> None:
        """Add to `rows` the proposal that its own teacher values most (equations 15 and 16)."""
        teachers = self.frozen_teachers or self.models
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
        teachers = [{name: m.tensors for name, m in role.items()} for role in self.frozen_teachers]
        return {"students": self.students, "fading": asdict(self.fading), "teachers": teachers}

    def set_state(self, state: dict[str, Any]) -> None:
        """Call once the models are restored. Advice that is new gets them as its teachers."""
        self.students, self.fading = state["students"], Fading(**state["fading"])
        self.frozen_teachers = self._models_on(state["teachers"])
        if not self.frozen_teachers:
            self._freeze_teachers()

    def _freeze_teachers(self) -> None:
        if self.advises and self.rule.settings.frozen_teachers:
            tensors = [{name: m.tensors for name, m in role.items()} for role in self.models]
            self.frozen_teachers = self._models_on(tensors)

    def _models_on(self, tensors: list[dict[str, dict[str, Tensor]]]) -> Models:
        """The team's networks, on copies of `tensors`."""
        return [
            {
                name: Model(
                    m.network, {k: x.clone().copy_(own[name][k]) for k, x in m.tensors.items()}
                )
                for name, m in role.items()
            }
            for role, own in zip(self.models, tensors, strict=False)
        ]
