"""A trained policy, for agents and numbers of entities that it never trained with."""

from dataclasses import replace

from rllib_ina.errors import InputError
from rllib_ina.inference.policy import RolePolicy
from rllib_ina.nn.networks import IDENTITY
from rllib_ina.nn.stack import views, widen
from rllib_ina.spec.team import AgentId


def recast(trained: RolePolicy, agents: tuple[AgentId, ...], width: int) -> RolePolicy:
    """The policy for `agents`, who observe `width` numbers. Strangers copy the rest in turn."""
    was = trained.role
    extra, step = width - was.width, sum(block.per_size * block.features for block in was.blocks)
    blocks = tuple(block.grown(extra // (step or 1)) for block in was.blocks)
    if extra and (not step or extra % step or min(block.width for block in blocks) < 0):
        raise InputError(
            f"Agent {agents[0]!r} cannot act: its observation has {width} numbers, which fits no "
            f"team size. It trained on {was.width}."
        )
    if extra and trained.architecture.networks != "pooled":
        raise InputError(
            f"Agent {agents[0]!r} observes {width} numbers and trained on {was.width}. Only "
            'networks="pooled" plays a team of a size that it never trained on.'
        )
    policy = RolePolicy(replace(was, agents=agents, blocks=blocks), trained.architecture)

    seats = was.seats_for(agents, was.agents)
    known, own = trained.tensors["average"], policy.tensors["average"]
    if trained.network.shared:
        own.copy_(widen(known, trained.network.layers, policy.network.layers, own))
        views(policy.network.layers, own)[IDENTITY][0][:] = trained.average[IDENTITY][0][:, seats]
    else:
        own.copy_(known[seats])

    before, after = (
        each.tensors["standard"].split([block.width for block in each.role.blocks] or [0], 1)
        for each in (trained, policy)
    )
    for block, old, new in zip(blocks, before, after, strict=False):
        if old.numel() and new.numel():
            new.copy_(old[:, : block.features].repeat(1, block.count or 1))
    return policy
