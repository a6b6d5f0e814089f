"""A trained policy, for agents and numbers of entities that it never trained with."""

from dataclasses import replace

from rllib_ina.errors import InputError
from rllib_ina.inference.policy import Policy
from rllib_ina.nn.features import column_labels
from rllib_ina.nn.networks import PolicyNetwork
from rllib_ina.spec.team import AgentId
from rllib_ina.transfer.inheritance import identity_models
from rllib_ina.transfer.remap import remap, remap_weights


def resized(trained: Policy, agents: tuple[AgentId, ...], width: int) -> Policy:
    """The policy for `agents`, who observe `width` numbers. Unseen agents copy the rest in turn."""
    was, architecture = trained.role, trained.network.architecture
    extra, step = width - was.width, sum(block.per_size * block.features for block in was.blocks)
    blocks = tuple(block.grown(extra // (step or 1)) for block in was.blocks)
    if extra and (not step or extra % step or min(block.width for block in blocks) < 0):
        raise InputError(
            f"Agent {agents[0]!r} cannot act: its observation has {width} numbers, which fits no "
            f"team size. It trained on {was.width}."
        )
    if extra and architecture.networks != "pooled":
        raise InputError(
            f"Agent {agents[0]!r} observes {width} numbers and trained on {was.width}. Only "
            'networks="pooled" plays a team of a size that it never trained on.'
        )
    role = replace(was, agents=agents, blocks=blocks)
    policy = Policy(PolicyNetwork(role, architecture))
    rows = [0] if policy.network.shared else was.indices_for(agents, was.agents)
    own, known = policy.tensors, {name: x[rows] for name, x in trained.tensors.items()}

    layers, models = policy.network.layers, identity_models(was, role, was.agents)
    weights = remap_weights(
        known["average"], trained.network.layers, layers, own["average"], models
    )
    own["average"].copy_(weights)
    own["temperature"].copy_(known["temperature"])
    old, new = column_labels(was.blocks), column_labels(blocks)
    first_entity = {(name, entity): (name, 0) for name, entity in new}  # type: ignore[misc,has-type]
    own["obs_units"].copy_(remap(known["obs_units"], 2, old, new, like=first_entity))
    return policy
