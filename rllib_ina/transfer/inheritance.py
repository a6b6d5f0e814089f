"""Carrying what a team has learned over to a team of another size."""

from collections.abc import Mapping
from dataclasses import replace

from rllib_ina.nn.model import WEIGHT_LIKE, Model
from rllib_ina.nn.networks import IDENTITY
from rllib_ina.nn.stack import views, widen
from rllib_ina.spec.team import AgentId, Role
from rllib_ina.train.trainer import Trainer


def ranked(role: Role, returns: Mapping[AgentId, float]) -> list[AgentId]:
    """A role's agents, the highest recent return first."""
    return sorted(role.agents, key=lambda agent: -returns.get(agent, -float("inf")))


def inherit(new: Trainer, old: Trainer, returns: Mapping[AgentId, float]) -> None:
    """Give the fresh trainer `new` all that `old` knows. Replay stays empty.

    Agents are matched by id and roles by name. A role that is new keeps its random start.
    """
    new.seed = old.seed
    new.progress = replace(old.progress, stage_steps=0, stage_updates=0, owed=0.0, has_resized=True)
    for r, role in enumerate(new.team.roles):
        if (before := old.team.role_named(role.name)) is None:
            continue
        was = old.team.roles.index(before)
        for name, net in new.nets[r].items():
            clone = new.settings.newcomers == "clone"
            _inherit_rows(net, old.nets[was][name], ranked(before, returns), clone)
        for block, stats in old.standardisers[was].tensors.items():
            if (own := new.standardisers[r].tensors.get(block)) is not None:
                kept = min(own.shape[1], stats.shape[1])
                own[:, :kept] = stats[:, :kept]
        new.standardisers[r].settle()  # or the team's play would drift while its actors wait
        new.rewards[r].copy_(old.rewards[was])
        newcomers = [seat for seat, agent in enumerate(role.agents) if agent not in before.agents]
        if new.settings.sharing == "policy":  # one network: the old team advises every seat
            new.students[r] = list(range(len(role.agents)))
        elif len(newcomers) < len(role.agents):
            new.students[r] = newcomers
    if new.settings.frozen_teachers and new.settings.advice_weight:
        new.freeze_teachers()
    new.refresh()


def _inherit_rows(new: Model, old: Model, best_first: list[AgentId], clone: bool) -> None:
    if new.network.shared:
        _copy_row(new, 0, old, 0, None)
        _share_identities(new, old, best_first)
        return
    seats = old.network.role.agents
    for row, agent in enumerate(new.network.role.agents):
        if agent in seats:
            _copy_row(new, row, old, seats.index(agent), agent)
        elif clone:
            _copy_row(new, row, old, seats.index(best_first[0]), None)
        else:
            for unit in ("value_shift", "value_scale"):
                new.tensors[unit][row] = old.tensors[unit][seats.index(best_first[0])]


def _copy_row(new: Model, row: int, old: Model, source: int, agent: AgentId) -> None:
    layers = old.network.layers_for(agent), new.network.layers_for(agent)
    for name, tensor in new.tensors.items():
        known = old.tensors[name][source : source + 1].to(tensor.device)
        own = tensor[row : row + 1]
        own.copy_(widen(known, *layers, own) if name in WEIGHT_LIKE else known)


def _share_identities(new: Model, old: Model, best_first: list[AgentId]) -> None:
    sources = old.network.role.seats_for(new.network.role.agents, best_first)
    for name in new.tensors.keys() & WEIGHT_LIKE:
        known = views(old.network.layers, old.tensors[name])[IDENTITY][0]
        views(new.network.layers, new.tensors[name])[IDENTITY][0].copy_(known[:, sources])
