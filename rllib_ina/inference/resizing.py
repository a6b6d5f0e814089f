"""A trained policy, for agents and numbers of entities that it never trained with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_ina.errors import InputError
from rllib_ina.nn.features import column_labels
from rllib_ina.nn.networks import PolicyNetwork
from rllib_ina.nn.policy import Policy
from rllib_ina.spec.layout import Blocks
from rllib_ina.spec.observations import MASK_KEY
from rllib_ina.spec.team import AgentId, Role
from rllib_ina.transfer.inheritance import identity_models
from rllib_ina.transfer.remap import remap, remap_weights


def counts_in(role: Role, observation: Any, info: Any) -> tuple[dict[str, int], int | None]:
    """What one observation shows of each set's count, and of the number of options."""
    sets = {block.name: block for block in role.blocks if block.count is not None}
    counts = {
        leaf.name: len(leaf.read(observation, True)) // sets[leaf.name].features
        for leaf in role.observations.numbers
        if leaf.name in sets and leaf.path
    }
    holder = info if role.mask_in_info else observation
    has_mask = role.option_set and role.masked and isinstance(holder, Mapping)
    return counts, int(np.size(holder[MASK_KEY])) if has_mask and MASK_KEY in holder else None


def fitted_blocks(role: Role, width: int, counts: Mapping[str, int], options: int | None) -> Blocks:
    """The role's blocks at the size at which it observes `width` numbers.

    `counts` of some sets, and the number of `options`, tell apart sizes of several numbers.
    """
    same_counts = all(counts.get(block.name, block.count) == block.count for block in role.blocks)
    if same_counts and width == role.width and options in (None, role.actions.width):
        return role.blocks
    if (own := role.option_set) and options and options != role.actions.width:
        counts = {own.name: options - (own.first_option or 0), **counts}
    blocks = tuple(
        b if b.count is None else replace(b, count=counts.get(b.name, b.count)) for b in role.blocks
    )
    if sum(block.width for block in blocks) == width:
        return blocks
    if own and options:
        counts = {own.name: own.count or 0, **counts}
    axes = max((len(block.per_size) for block in role.blocks), default=0)
    gains = np.array([[*b.per_size, *[0] * (axes - len(b.per_size))] for b in role.blocks], float)
    known = [(row, b) for row, b in zip(gains, role.blocks, strict=True) if b.name in counts]
    equations = np.array([[b.features for b in role.blocks] @ gains, *(row for row, _ in known)])
    changes = [width - role.width, *(counts[b.name] - (b.count or 0) for _, b in known)]
    if np.linalg.matrix_rank(equations) < np.linalg.matrix_rank(gains) if axes else False:
        raise InputError(
            f"its observation has {width} numbers, which fits several team sizes. Export the team "
            "at its size, with --team"
        )
    steps = np.linalg.lstsq(equations, changes)[0]
    blocks = tuple(
        b if b.count is None else replace(b, count=b.count + round(gain))
        for b, gain in zip(role.blocks, gains @ steps, strict=True)
    )
    widths = [block.width for block in blocks]
    if sum(widths) != width or min(widths) < 0 or not np.allclose(steps, steps.round()):
        raise InputError(
            f"its observation has {width} numbers, which fits no team size. It trained on "
            f"{role.width}"
        )
    return blocks


def resized(
    trained: Policy, agents: tuple[AgentId, ...], blocks: Blocks, options: int | None
) -> Policy:
    """The policy for `agents`, who observe these blocks. Unseen agents copy the rest in turn."""
    was, architecture = trained.role, trained.network.architecture
    role = with_blocks(replace(was, agents=agents), blocks, options)
    if blocks != was.blocks and architecture.networks != "pooled":
        raise InputError(
            f"it observes {role.width} numbers and trained on {was.width}. Only "
            'networks="pooled" plays a team of a size that it never trained on'
        )
    policy = Policy(PolicyNetwork(role, architecture))
    rows = [0] if policy.network.shared else was.indices_for(agents, was.agents)
    own, known = policy.tensors, {name: x[rows] for name, x in trained.tensors.items()}

    layers, models = policy.network.layers, identity_models(was, role, was.agents)
    weights = remap_weights(
        known["average"], trained.network.layers, layers, own["average"], models
    )
    own["average"].copy_(weights)
    for name in ("temperature", "value_shift", "value_scale"):
        own[name].copy_(known[name])
    old, new = column_labels(was.blocks), column_labels(blocks)
    first_entity = {(name, entity): (name, 0) for name, entity in new}  # type: ignore[misc,has-type]
    own["obs_units"].copy_(remap(known["obs_units"], 2, old, new, like=first_entity))
    return policy


def with_blocks(role: Role, blocks: Blocks, options: int | None = None) -> Role:
    """The role with other counts of entities. Unless `options` are given, they follow their set."""
    changed = replace(role, blocks=blocks)
    if (was := role.option_set) and (now := changed.option_set):
        is_padded = role.actions.width > was.options_end
        count = max(now.options_end, options or role.actions.width * is_padded)
        space: Any = role.action_space
        return replace(
            changed, action_space=spaces.Discrete(count, start=space.start, dtype=space.dtype)
        )
    return changed
