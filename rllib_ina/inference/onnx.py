"""A trained team as one ONNX graph, from raw observations to actions in the environment's units."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rllib_ina.inference.trained import TrainedTeam
from rllib_ina.nn.policy import Policy
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.observations import MASK_KEY, Leaf
from rllib_ina.spec.settings import MEMORY


class _Deployed(torch.nn.Module):
    def __init__(self, policies: list[Policy]) -> None:
        super().__init__()
        self.policies = policies
        self.draws = [bool(policy.tensors["temperature"].any()) for policy in policies]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given, outputs = (x.transpose(0, 1) for x in inputs), []
        for policy, draws in zip(self.policies, self.draws, strict=True):
            role = policy.role
            numbers = [_numbers(leaf, next(given)) for leaf in role.observations.numbers]
            pixels = [_numbers(leaf, next(given)) for leaf in role.observations.images]
            obs = {"obs": torch.cat(numbers, -1) if numbers else pixels[0][..., :0]}
            if pixels:
                obs["pixels"] = torch.cat(pixels, -1)
            if role.masked:
                obs["action_mask"] = next(given)
            if remembers := policy.network.architecture.memory:
                obs["memory"] = next(given)
            scores = policy.outputs(policy.average, policy.tensors["obs_units"], obs)
            scores, state = scores.split([role.actions.width, MEMORY * remembers], -1)
            if draws:
                gumbel = -torch.rand_like(scores).clamp(1e-7, 1 - 1e-7).log().neg().log()
                scores = scores + policy.tensors["temperature"] * gumbel
            outputs += [*_to_env(role.actions, scores, "").values(), *[state] * remembers]
        return tuple(x.transpose(0, 1) for x in outputs)


def export_onnx(trained: TrainedTeam, file: Path) -> None:
    """Inputs are float32 [envs, agents, *shape], named "role/entry"."""
    shapes = {}
    outputs: list[str] = []
    for role in trained.team.roles:
        for leaf in role.observations.numbers + role.observations.images:
            shapes[f"{role.name}/{leaf.name}"] = (len(role.agents), *leaf.space.shape)
        if role.masked:
            shapes[f"{role.name}/{MASK_KEY}"] = (len(role.agents), role.actions.width)
        outputs += _to_env(
            role.actions, torch.zeros(1, 1, role.actions.width), f"{role.name}/action"
        )
        if trained.policies[0].network.architecture.memory:
            shapes[f"{role.name}/memory"] = (len(role.agents), MEMORY)
            outputs.append(f"{role.name}/next_memory")
    envs = torch.export.Dim("envs")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Deployed(trained.policies).eval(),
            tuple(torch.zeros(2, *shape) for shape in shapes.values()),
            file,
            input_names=list(shapes),
            output_names=outputs,
            dynamic_shapes=(tuple({0: envs} for _ in shapes),),
            external_data=False,
            verbose=False,
        )


def _numbers(leaf: Leaf, x: Tensor) -> Tensor:
    """`Leaf.read`, for [agents, envs, *shape]."""
    x = x.reshape(*x.shape[:2], leaf.size)
    if not isinstance(space := leaf.space, spaces.Discrete | spaces.MultiDiscrete):
        return x
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    options = np.concatenate(
        [s + np.arange(n) for s, n in zip(np.ravel(space.start), counts, strict=True)]
    )
    entries = torch.tensor(np.repeat(np.arange(len(counts)), counts))
    return (x.index_select(-1, entries) == torch.tensor(options, dtype=x.dtype)).float()


def _to_env(actions: Actions, scores: Tensor, name: str) -> dict[str, Tensor]:
    """`Actions.to_env`, for tensors. Each part of a Dict or a Tuple has its own."""
    if actions.parts:
        parts = zip(actions.parts.items(), scores.tensor_split(actions.ends[:-1], -1), strict=True)
        nested = (_to_env(part, own, f"{name}/{key}") for (key, part), own in parts)
        return {name: x for outputs in nested for name, x in outputs.items()}
    if actions.choices:
        picks = [part.argmax(-1) for part in scores.split(actions.choices, -1)]
        values = torch.stack(picks, -1) + torch.tensor(actions.start)
    else:
        middle, reach, low, high = (
            torch.tensor(x) for x in (actions.middle, actions.reach, actions.low, actions.high)
        )
        values = (middle + reach * scores).clamp(low, high)
    return {name: values.reshape(*scores.shape[:2], *actions.shape)}
