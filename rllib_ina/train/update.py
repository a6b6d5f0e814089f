"""One update of the whole team: from packed replay rows to changed weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rllib_ina.compat.torch import compile_update
from rllib_ina.data.replay import Packed, TeamReplayBuffer
from rllib_ina.nn.features import look
from rllib_ina.nn.model import Model
from rllib_ina.rules.rule import Advice, Batch, Nets, Rule

SEEN = ("obs", "pixels", "legal", "present")


class Shortcuts(NamedTuple):
    """What replay has never held, and an update therefore need not read."""

    absences: bool
    entities: list[set[str]]  # the names of each role's empty sets


class Update:
    """`shared` has each role's "standard", "shares_rewards" and, for students, "advice_weight"."""

    def __init__(
        self,
        rule: Rule,
        nets: Nets,
        shared: list[dict[str, Tensor]],
        replay: TeamReplayBuffer,
        skipped: Shortcuts,
        backend: str | None,
    ) -> None:
        self.rule, self.nets, self.shared, self.backend = rule, nets, shared, backend
        self.skipped = skipped
        unread = {"present", "next_present"} if skipped.absences else set()
        self.columns = [
            {
                name: column
                for name, column in columns.items()
                if name not in unread and ("advice_weight" in own or "advised" not in name)
            }
            for columns, own in zip(replay.columns, shared, strict=True)
        ]
        self._compiled: Callable[[Any], list[dict[str, Tensor]]] | None = None

    def __call__(
        self, packed: Packed, step_sizes: list[dict[str, Tensor]], gumbel: dict[int, Tensor]
    ) -> list[dict[str, Tensor]]:
        inputs = (packed, step_sizes, gumbel)
        if self.backend is None:
            return self._run(self.nets, self.shared, *inputs)
        if self._compiled is None:
            tensors = [{name: net.tensors for name, net in role.items()} for role in self.nets]
            self._compiled = compile_update(
                self._run_on, (tensors, self.shared), inputs, self.backend
            )
        return self._compiled(inputs)

    def _run_on(self, state: Any, inputs: Any) -> list[dict[str, Tensor]]:
        tensors, shared = state
        nets = [
            {name: Model(net.network, net.settings, own[name]) for name, net in role.items()}
            for role, own in zip(self.nets, tensors, strict=True)
        ]
        return self._run(nets, shared, *inputs)

    def _run(
        self,
        nets: Nets,
        shared: list[dict[str, Tensor]],
        packed: Packed,
        step_sizes: list[dict[str, Tensor]],
        gumbel: dict[int, Tensor],
    ) -> list[dict[str, Tensor]]:
        batches = [self._batch(r, packed, own, gumbel.get(r)) for r, own in enumerate(shared)]
        reports = self.rule.update(nets, batches, step_sizes)
        for role, batch, report in zip(nets, batches, reports, strict=True):
            if batch.sight.present is not None:
                report["present"] = batch.sight.present.clone()
            if not self.rule.settings.target_network_update_freq:
                for net in role.values():
                    net.follow()
        return reports

    def _batch(
        self, index: int, packed: Packed, shared: dict[str, Tensor], gumbel: Tensor | None
    ) -> Batch:
        role, settings = self.rule.team.roles[index], self.rule.settings
        x = {name: column.by_agent(packed) for name, column in self.columns[index].items()}
        if gumbel is not None:
            x["gumbel"] = gumbel
        if settings.sharing == "experience":  # every network takes every seat in turn
            turns = range(max(len(role.agents) for role in self.rule.team.roles))
            x = {name: torch.cat([c.roll(turn, 0) for turn in turns], 1) for name, c in x.items()}
        seen = ({k: x[when + k] for k in SEEN if k in x} for when in ("", "next_"))
        empty = self.skipped.entities[index]
        sight, next_sight = (look(role, settings, each, shared["standard"], empty) for each in seen)
        advice = None
        if "advice_weight" in shared:
            advice = Advice(x["advised_action"], x["advised_value"], shared["advice_weight"])
        step = (sight, x["action"], x["reward"], x["discount"], next_sight)
        return Batch(*step, advice, shared["shares_rewards"], x.get("gumbel"))
