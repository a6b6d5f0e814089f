"""One update of the whole team: from a draw of packed rows to changed weights."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rllib_ina.compat.torch import compile_update
from rllib_ina.data.buffer import Buffer
from rllib_ina.data.rollout import OBSERVED
from rllib_ina.nn.features import preprocess
from rllib_ina.nn.model import Model, Models
from rllib_ina.rules.rule import Advice, Batch, Draw, Rule
from rllib_ina.train.optimizer import Adam
from rllib_ina.waiting import logger

ByRole = list[dict[str, Tensor]]


class Shortcuts(NamedTuple):
    """What the buffer has never held, and an update therefore need not read."""

    absences: bool
    entities: list[set[str]]  # the names of each observer's empty sets
    padding: tuple[str, ...]  # the names of the sets that have none


class Update:
    """`constants` has the tensors of each observer that change only between runs of updates.

    They are "obs_units", "shares_rewards", "gamma", the rule's coefficients and, where a role has
    students, "advice_weight".
    """

    def __init__(
        self,
        rule: Rule,
        models: Models,
        optimizer: Adam,
        constants: ByRole,
        buffer: Buffer,
        skipped: Shortcuts,
        backend: str | None,
    ) -> None:
        self.rule, self.models, self.optimizer = rule, models, optimizer
        self.constants, self.skipped, self.backend = constants, skipped, backend
        unread = {"alive", "next_alive"} if skipped.absences else set()
        self.columns = [
            {
                name: column
                for name, column in columns.items()
                if name not in unread and ("advice_weight" in own or "advised" not in name)
            }
            for columns, own in zip(buffer.columns, constants, strict=True)
        ]
        self._compiled: Callable[[Any], ByRole] | None = None

    def __call__(self, draw: Draw, step_sizes: ByRole) -> ByRole:
        """Returns each role's report."""
        if self.backend is None:
            return self._run(self.models, self.constants, draw, step_sizes)
        if self._compiled is None:
            tensors = [{name: m.tensors for name, m in role.items()} for role in self.models]
            state = tensors, self.constants
            try:
                self._compiled = compile_update(
                    self._run_on, state, (draw, step_sizes), self.backend
                )
            except RuntimeError as error:
                if not self.rule.settings.encoders:
                    raise
                logger.warning(
                    "Your encoders cannot be traced, so updates run eagerly: %.200s", error
                )
                self.backend = None
                return self(draw, step_sizes)
        return self._compiled((draw, step_sizes))

    def _run_on(self, state: Any, inputs: Any) -> ByRole:
        tensors, constants = state
        models = [
            {name: Model(model.network, own[name]) for name, model in role.items()}
            for role, own in zip(self.models, tensors, strict=True)
        ]
        return self._run(models, constants, *inputs)

    def _run(self, models: Models, constants: ByRole, draw: Draw, step_sizes: ByRole) -> ByRole:
        batches = [self._batch(index, draw, own) for index, own in enumerate(constants)]
        reports: ByRole = [{} for _ in models]
        for role, network, terms, report in self.rule.losses(models, batches):
            loss = batches[role].obs.keep_alive(reduce(torch.add, terms.values()))
            self.optimizer.step(models[role][network], loss, step_sizes[role][network])
            reports[role] |= {name: x.detach() for name, x in report.items()}
        self.rule.after_update(models, draw.scalars)
        for batch, report in zip(batches, reports, strict=False):
            if batch.obs.alive is not None:
                report["alive"] = batch.obs.alive.clone()
        return reports

    def _batch(self, index: int, draw: Draw, constants: dict[str, Tensor]) -> Batch:
        team, settings = self.rule.team, self.rule.settings
        x = {name: column.by_agent(draw.rows) for name, column in self.columns[index].items()}
        if index < len(draw.noise):
            x |= draw.noise[index]
        if settings.sharing == "experience":  # every network takes every agent's rows in turn
            turns = range(max(len(role.agents) for role in team.roles))
            x = {name: torch.cat([c.roll(turn, 0) for turn in turns], 1) for name, c in x.items()}

        def features(prefix: str) -> Any:
            columns = {name: x[prefix + name] for name in OBSERVED if prefix + name in x}
            columns |= {"follows": x["follows"]} if "memory" in columns else {}
            role, units = team.observers[index], constants["obs_units"]
            empty, full = self.skipped.entities[index], self.skipped.padding
            return columns and preprocess(role, settings, columns, units, empty, full)

        advice = None
        if "advice_weight" in constants:
            weight = constants["advice_weight"] * x["advised"]
            advice = Advice(x["advised_action"], x["advised_value"], weight)
        return Batch(features(""), features("next_"), x | constants, advice)
